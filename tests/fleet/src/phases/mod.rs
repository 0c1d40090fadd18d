//! The measurements, in the order in which they run.

mod enroll;
mod fill;
mod steady;

mod fanout;
mod restart;

mod audit;
mod churn;
mod download;

pub use audit::audit;
pub use churn::churn;
pub use download::download;
pub use enroll::enroll;
pub use fanout::fanout;
pub use fill::fill;
pub use restart::restart;
pub use steady::steady;
