//! Pauses between tries.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(100);

/// The longest pause while somebody waits for this node.
pub const EAGER: Duration = Duration::from_secs(3);
/// The longest pause where trying again is unlikely to help soon.
pub const PATIENT: Duration = Duration::from_secs(30);

/// Doubles up to a cap. Jitter keeps a fleet that booted together from retrying together.
#[derive(Debug, Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    pub fn next(&mut self, cap: Duration) -> Duration {
        let full = FIRST.saturating_mul(1 << self.failures.min(16)).min(cap);
        self.failures = self.failures.saturating_add(1);
        full - part_of(full / 2)
    }

    pub fn reset(&mut self) {
        self.failures = 0;
    }
}

/// At random.
pub fn part_of(whole: Duration) -> Duration {
    whole * u32::from(u16::from_le_bytes(muster_common::random_bytes())) / (1 << 16)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_to_the_cap_with_up_to_half_taken_off() {
        let mut backoff = Backoff::default();
        for full in [100, 200, 400, 800, 1600].into_iter().chain([3000; 60]).map(Duration::from_millis) {
            let pause = backoff.next(EAGER);
            assert!(full / 2 <= pause && pause <= full, "{pause:?} for {full:?}");
        }
    }
}
