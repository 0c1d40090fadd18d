//! Counting what each caller does within a period.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use muster_common::wire::{Refusal, RefusalCode};

use crate::error::{Error, Result};

/// A value for each caller. All are forgotten together at the end of each period.
pub(super) struct Tally<K, V> {
    period: Duration,
    most_keys: usize,
    /// With the start of the period. Those who found no room share `None`.
    entries: Mutex<(Instant, HashMap<Option<K>, V>)>,
}

impl<K: Eq + Hash, V: Default> Tally<K, V> {
    pub fn new(period: Duration, most_keys: usize) -> Self {
        Self { period, most_keys, entries: Mutex::new((Instant::now(), HashMap::new())) }
    }

    /// `change` also gets the whole seconds that are left of the period.
    pub fn with<T>(&self, key: K, change: impl FnOnce(&mut V, Duration) -> T) -> T {
        let (began, entries) = &mut *self.entries.lock().expect("no holder panics");
        if began.elapsed() >= self.period {
            (*began, *entries) = (Instant::now(), HashMap::new());
        }
        let key = Some(key);
        let key = if entries.len() < self.most_keys || entries.contains_key(&key) { key } else { None };
        let left = self.period.saturating_sub(began.elapsed()).as_secs() + 1;
        change(entries.entry(key).or_default(), Duration::from_secs(left))
    }
}

/// How often each caller may do one thing.
pub struct Quota<K> {
    most: u32,
    what: &'static str,
    counts: Tally<K, u32>,
}

impl<K: Eq + Hash> Quota<K> {
    pub(super) fn new(most: u32, period: Duration, most_keys: usize, what: &'static str) -> Self {
        Self { most, what, counts: Tally::new(period, most_keys) }
    }

    fn count(&self, key: K) -> (u32, Duration) {
        self.counts.with(key, |count, left| {
            *count = count.saturating_add(1);
            (*count, left)
        })
    }

    /// Whether this was the last that the quota allows; `None` beyond it.
    pub fn take(&self, key: K) -> Option<bool> {
        let (count, _) = self.count(key);
        (count <= self.most).then_some(count == self.most)
    }

    pub fn admit(&self, key: K) -> Result<()> {
        self.admit_else(key, &Refusal::new(RefusalCode::Unavailable, "try again in a minute"))
    }

    /// Beyond the quota the caller still learns what `refusal` says, and must also wait.
    pub fn admit_else(&self, key: K, refusal: &Refusal) -> Result<()> {
        match self.count(key) {
            (count, _) if count <= self.most => Ok(()),
            (_, left) => Err(too_often(self.what, refusal, left)),
        }
    }
}

pub(super) fn too_often(what: &str, refusal: &Refusal, wait: Duration) -> Error {
    Error::TooOften(Refusal::new(refusal.code, format!("there have been too many {what}: {refusal}")), wait)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_has_its_own_count_while_there_is_room_and_until_the_period_ends() {
        let period = Duration::from_secs(60);
        let quota = Quota::new(2, period, 2, "tries");
        assert_eq!([1, 1, 1, 2].map(|key| quota.take(key)), [Some(false), Some(true), None, Some(false)]);
        assert_eq!([3, 4, 5, 2].map(|key| quota.take(key)), [Some(false), Some(true), None, Some(true)]);
        assert_eq!(quota.counts.entries.lock().unwrap().1.len(), 3);
        assert!(matches!(quota.admit(1), Err(Error::TooOften(_, wait)) if !wait.is_zero()));
        quota.counts.entries.lock().unwrap().0 -= period;
        assert_eq!(quota.take(1), Some(false));
    }
}
