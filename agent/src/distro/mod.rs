//! k3s and k0s: where they keep things, how they are configured, installed and cleared away.

pub mod aside;
pub mod binary;
pub mod bundles;
pub mod containers;
pub mod family;
pub mod foreign;
pub mod gate;
pub mod integrity;
pub mod k0s;
pub mod k3s;
pub mod payload;
pub mod proxy;
pub mod registries;
pub mod ties;
pub mod unpack;

mod layout;
mod plan;

pub use layout::Layout;
pub use plan::{Entry, Plan, PlannedFile, Spec, USUAL_API_PORT, api_port};
