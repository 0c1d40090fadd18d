//! What the node says of itself: to the coordinator, to `status`, to the log and to the console.

mod board;
mod console;
mod mask;
mod standstill;
mod status;
mod timings;

pub use board::{Board, Condition, Posts, sentence};
pub use console::log_line;
pub use mask::Mask;
pub use standstill::Standstill;
pub use status::Status;
