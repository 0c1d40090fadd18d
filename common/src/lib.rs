//! What the coordinator and the agent agree on: the spec, the wire protocol, ids and tokens.
//!
//! Nothing here does I/O, but for [`spec::SpecText`], which reads a spec's file.

pub mod digest;
pub mod distro;
pub mod endpoint;
pub mod ids;
pub mod image;
pub mod mode;
pub mod pin;
pub mod ports;
pub mod secret;
pub mod span;
pub mod spec;
pub mod text;
pub mod timestamp;
pub mod token;
pub mod wire;

mod random;
mod text_type;

pub use random::{random_bytes, random_text};
pub use text_type::Invalid;
