//! What a run has found so far, so that one that fails still tells of it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

/// Messages that name a node would otherwise be as many as the nodes.
const MOST_KINDS: usize = 30;

#[derive(Clone)]
pub struct Figures {
    began: Instant,
    found: Arc<Mutex<Found>>,
}

struct Found {
    figures: BTreeMap<&'static str, Value>,
    wrong: Counts,
    /// What agents take in their stride: overload, and connections that fail.
    setbacks: Counts,
}

type Counts = BTreeMap<String, u64>;

fn count(counts: &mut Counts, what: String) {
    let what = if counts.len() < MOST_KINDS || counts.contains_key(&what) { what } else { "others".into() };
    *counts.entry(what).or_default() += 1;
}

impl Default for Figures {
    fn default() -> Self {
        let figures =
            ["enrollments_per_s", "rss_mb", "cpu_percent", "fanout_s"].map(|key| (key, Value::Null));
        let found = Found { figures: figures.into(), wrong: Counts::new(), setbacks: Counts::new() };
        Self { began: Instant::now(), found: Arc::new(Mutex::new(found)) }
    }
}

impl Figures {
    fn found(&self) -> MutexGuard<'_, Found> {
        self.found.lock().expect("no holder panics")
    }

    pub fn set(&self, key: &'static str, value: impl Into<Value>) {
        let value = value.into();
        self.say(&format!("{key}: {value}"));
        self.found().figures.insert(key, value);
    }

    pub fn say(&self, progress: &str) {
        eprintln!("{:4} s  {progress}", self.began.elapsed().as_secs());
    }

    pub fn wrong(&self, what: impl Into<String>) {
        count(&mut self.found().wrong, what.into());
    }

    pub fn setback(&self, what: impl Into<String>) {
        count(&mut self.found().setbacks, what.into());
    }

    pub fn is_right(&self) -> bool {
        self.found().wrong.is_empty()
    }

    pub fn line(&self) -> Value {
        let found = self.found();
        let mut line = json!(found.figures);
        line["wrong"] = json!(found.wrong);
        line["setbacks"] = json!(found.setbacks);
        line["run_s"] = self.began.elapsed().as_secs().into();
        line
    }
}

pub fn rounded(figure: f64) -> f64 {
    (figure * 100.0).round() / 100.0
}

pub fn in_seconds(time: Duration) -> f64 {
    rounded(time.as_secs_f64())
}
