//! The spec's `units`.

use super::{Job, Stage};
use crate::halt::Halt;

pub async fn apply(job: &Job<'_>) -> Result<(), Halt> {
    if Stage::Units.is_empty(job.host) {
        return Ok(());
    }
    Err(Halt::failed("this agent cannot apply `units`", "take it out of the spec"))
}
