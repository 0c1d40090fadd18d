//! The spec's `users`.

use super::{Job, Stage};
use crate::halt::Halt;

pub async fn apply(job: &Job<'_>) -> Result<(), Halt> {
    if Stage::Users.is_empty(job.host) {
        return Ok(());
    }
    Err(Halt::failed("this agent cannot apply `users`", "take it out of the spec"))
}
