//! What other systems are told: metrics when they ask, and a webhook when something happens.

pub mod metrics;
pub mod webhook;

mod delivery;
