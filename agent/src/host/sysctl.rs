//! The spec's `sysctl`.

use super::{Job, Stage};
use crate::halt::Halt;

pub async fn apply(job: &Job<'_>) -> Result<(), Halt> {
    if Stage::Sysctl.is_empty(job.host) {
        return Ok(());
    }
    Err(Halt::failed("this agent cannot apply `sysctl`", "take it out of the spec"))
}
