//! What must go on following the spec, and how it was found not to.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::ids::NodeName;
use crate::timestamp::Timestamp;

/// How the keys of taints end that an add-on lifts once it runs on the node.
const STARTUP_TAINT_ENDINGS: [&str; 4] = ["not-ready", "notready", "uninitialized", "unregistered"];

/// The labels and taints that the spec gives a Node.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Marks {
    pub labels: BTreeMap<String, String>,
    /// `key[=value]:Effect`.
    pub taints: BTreeSet<String>,
}

impl Marks {
    /// Leaves out start-up taints: set again on a working node, they would drive its pods away.
    pub fn new(labels: BTreeMap<String, String>, taints: &[String]) -> Self {
        let lasts = |taint: &&String| {
            let key = taint.split(['=', ':']).next().unwrap_or_default().to_ascii_lowercase();
            !key.starts_with("startup-taint.") && !STARTUP_TAINT_ENDINGS.iter().any(|end| key.ends_with(end))
        };
        Self { labels, taints: taints.iter().filter(lasts).cloned().collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.taints.is_empty()
    }

    pub fn extend(&mut self, more: Self) {
        self.labels.extend(more.labels);
        self.taints.extend(more.taints);
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Labeling {
    pub node: NodeName,
    #[serde(flatten)]
    pub marks: Marks,
    /// What earlier specs gave it. Its kubelet may have set those, and left no record on the Node.
    #[serde(default)]
    pub former: Marks,
    /// The Node has been there, so one that is missing is not waited for.
    #[serde(default)]
    pub if_present: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase", default)]
pub struct Drift {
    /// The latest repairs, oldest first.
    pub repaired: Vec<Deviation>,
    /// What is amiss with the Node's labels and taints, until a controller has set them again.
    pub labels: Option<Deviation>,
}

impl Drift {
    pub const MOST_REPAIRS: usize = 5;
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Deviation {
    /// By the node's clock.
    pub at: Timestamp,
    /// One line for each thing. None holds a file's content or a secret.
    pub what: Vec<String>,
}

impl Deviation {
    pub const MOST_LINES: usize = 10;

    pub fn now(mut what: Vec<String>) -> Self {
        if what.len() > Self::MOST_LINES {
            let rest = what.split_off(Self::MOST_LINES - 1);
            what.push(format!("and {} more", rest.len()));
        }
        Self { at: Timestamp::now(), what }
    }
}
