//! The spec's `hostname`.

use super::{Job, Stage};
use crate::halt::Halt;

pub async fn apply(job: &Job<'_>) -> Result<(), Halt> {
    if Stage::Hostname.is_empty(job.host) {
        return Ok(());
    }
    Err(Halt::failed("this agent cannot apply `hostname`", "take it out of the spec"))
}
