//! The spec's `packages`.

use super::{Job, Stage};
use crate::halt::Halt;

pub async fn apply(job: &Job<'_>) -> Result<(), Halt> {
    if Stage::Packages.is_empty(job.host) {
        return Ok(());
    }
    Err(Halt::failed("this agent cannot apply `packages`", "take it out of the spec"))
}
