//! Ids, which muster draws, and names, which people choose.

use crate::text::printable;
use crate::text_type::checked_string;
use crate::{Invalid, random_text};

const ID_LENGTH: usize = 12;
const LONGEST_NAME: usize = 63;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        checked_string!($(#[$doc])* $name, check_id);

        impl $name {
            pub fn random() -> Self {
                Self(random_text(ID_LENGTH))
            }
        }
    };
}

id!(
    /// One life of a cluster: deleting a cluster and applying it again gives a new id.
    ClusterId
);
id!(NodeId);
id!(TokenId);
id!(TaskId);
id!(BackupId);
id!(
    /// One operator's reading of one log.
    ReadingId
);

checked_string!(ClusterName, |text| check_name("cluster", text, false));
checked_string!(PoolName, |text| check_name("pool", text, false));
checked_string!(
    /// Valid as a Kubernetes Node name and as a label value.
    NodeName,
    |text| check_name("node", text, true)
);

/// Counts a cluster's founding grants from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(transparent)]
pub struct GrantId(pub u32);

/// Rises with every turn of a rollout.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
#[serde(transparent)]
pub struct TurnId(pub u64);

/// Rises whenever a node must leave its cluster, and enter it anew if at all.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
#[serde(transparent)]
pub struct Term(pub u32);

impl TurnId {
    /// The id of this turn's task with the given letter.
    pub fn task(self, letter: char) -> TaskId {
        TaskId(format!("{letter}{:011x}", self.0 % (1 << 44)))
    }
}

impl NodeName {
    /// The valid name nearest to a host name.
    pub fn from_hostname(hostname: &str) -> Self {
        let lower = hostname.trim().to_ascii_lowercase();
        let labels: Vec<String> = lower
            .split('.')
            .map(|label| {
                label.replace(|c: char| !c.is_ascii_alphanumeric(), "-").trim_matches('-').to_owned()
            })
            .filter(|label| !label.is_empty())
            .collect();
        let name = shortened(&labels.join("."), LONGEST_NAME);
        Self(if name.is_empty() { "node".to_owned() } else { name })
    }

    /// This name made unique by the start of a node's id.
    pub fn with_suffix(&self, id: &NodeId) -> Self {
        let suffix = &id.as_str()[..5];
        Self(format!("{}-{suffix}", shortened(&self.0, LONGEST_NAME - suffix.len() - 1)))
    }
}

fn shortened(ascii: &str, limit: usize) -> String {
    ascii[..ascii.len().min(limit)].trim_end_matches(['-', '.']).to_owned()
}

fn is_id_character(c: char) -> bool {
    c.is_ascii_lowercase() || c.is_ascii_digit()
}

fn check_id(text: &str) -> Result<String, Invalid> {
    if text.len() == ID_LENGTH && text.chars().all(is_id_character) {
        Ok(text.to_owned())
    } else {
        Err(Invalid(format!("an id has {ID_LENGTH} lower-case letters and digits")))
    }
}

/// Whether `label` is one part of a DNS name, in lower case.
pub(crate) fn is_dns_label(label: &str) -> bool {
    (1..=LONGEST_NAME).contains(&label.len())
        && label.chars().all(|c| is_id_character(c) || c == '-')
        && !label.starts_with('-')
        && !label.ends_with('-')
}

fn check_name(what: &str, text: &str, dots: bool) -> Result<String, Invalid> {
    let valid = if dots { text.split('.').all(is_dns_label) } else { is_dns_label(text) };
    if valid && text.len() <= LONGEST_NAME {
        return Ok(text.to_owned());
    }
    let nearest = NodeName::from_hostname(&if dots { text.to_owned() } else { text.replace('.', "-") });
    Err(Invalid(format!(
        "`{}` is not a valid {what} name: use up to {LONGEST_NAME} lower-case letters, digits and inner \
         hyphens, such as `{nearest}`",
        printable(text, 80)
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn host_names_become_node_names() {
        for (hostname, name) in [
            ("Web_01", "web-01"),
            ("ip-10-0-0-1.ec2.internal", "ip-10-0-0-1.ec2.internal"),
            ("..-$(reboot)-..", "reboot"),
            ("", "node"),
            ("日本", "node"),
        ] {
            assert_eq!(NodeName::from_hostname(hostname).as_str(), name);
        }
    }

    #[test]
    fn long_names_stay_valid_with_a_suffix() {
        let name = NodeName::from_hostname(&"ab-.".repeat(40)).with_suffix(&NodeId::random());
        assert_eq!(name.as_str().parse(), Ok(name));
    }
}
