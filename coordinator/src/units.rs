//! Amounts as people read them, in the CLI and on pages alike.

use std::time::Duration;

use muster_common::timestamp::Timestamp;

pub fn short(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

pub fn gibibytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 30)
}

pub fn age(of: Timestamp) -> String {
    short(Timestamp::now().since(of))
}
