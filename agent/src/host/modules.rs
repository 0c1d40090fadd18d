//! The spec's `modules`.

use super::{Job, Stage};
use crate::halt::Halt;

pub async fn apply(job: &Job<'_>) -> Result<(), Halt> {
    if Stage::Modules.is_empty(job.host) {
        return Ok(());
    }
    Err(Halt::failed("this agent cannot apply `modules`", "take it out of the spec"))
}
