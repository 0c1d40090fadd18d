//! How long each step took the first time.

use std::time::Instant;

use muster_common::timestamp::Timestamp;
use muster_common::wire::{Step, StepState, StepTiming};

#[derive(Default)]
pub struct Timings {
    pub steps: Vec<StepTiming>,
    begun: Vec<(Step, Instant)>,
}

impl Timings {
    pub fn resume(steps: Vec<StepTiming>) -> Self {
        Self { steps, begun: Vec::new() }
    }

    /// Moves a step to `state`, and says whether that is news. A step that is done stays as it is.
    pub fn mark(&mut self, step: &Step, state: StepState) -> bool {
        let known = self.steps.iter().position(|timing| timing.name == *step);
        let index = known.unwrap_or_else(|| {
            let started_at = Timestamp::now();
            self.begun.push((step.clone(), Instant::now()));
            self.steps.push(StepTiming {
                name: step.clone(),
                state: StepState::Running,
                started_at,
                duration_ms: None,
            });
            self.steps.len() - 1
        });
        let timing = &mut self.steps[index];
        // A retry is no news until it succeeds.
        if timing.state == StepState::Done || timing.state == state || state == StepState::Running {
            return known.is_none();
        }
        timing.state = state;
        if state == StepState::Done {
            // Only the wall clock spans a restart of the agent.
            let begun = self.begun.iter().find(|(name, _)| name == step);
            let took =
                begun.map_or_else(|| Timestamp::now().since(timing.started_at), |(_, at)| at.elapsed());
            timing.duration_ms = Some(took.as_millis() as u64);
        }
        true
    }
}
