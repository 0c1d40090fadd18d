//! Joining an operator's connection to a controller's.

#[derive(Default)]
pub struct Exchange {}
