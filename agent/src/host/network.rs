//! The spec's `network`.

use super::{Job, Stage};
use crate::halt::Halt;

pub async fn apply(job: &Job<'_>) -> Result<(), Halt> {
    if Stage::Network.is_empty(job.host) {
        return Ok(());
    }
    Err(Halt::failed("this agent cannot apply `network`", "take it out of the spec"))
}
