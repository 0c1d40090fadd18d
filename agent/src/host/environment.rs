//! The spec's `environment`.

use super::{Job, Stage};
use crate::halt::Halt;

pub async fn apply(job: &Job<'_>) -> Result<(), Halt> {
    if Stage::Environment.is_empty(job.host) {
        return Ok(());
    }
    Err(Halt::failed("this agent cannot apply `environment`", "take it out of the spec"))
}
