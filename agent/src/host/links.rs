//! The spec's `links`.

use super::{Job, Stage};
use crate::halt::Halt;

pub async fn apply(job: &Job<'_>) -> Result<(), Halt> {
    if Stage::Links.is_empty(job.host) {
        return Ok(());
    }
    Err(Halt::failed("this agent cannot apply `links`", "take it out of the spec"))
}
