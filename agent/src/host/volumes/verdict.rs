//! Whether a device may be formatted.

use muster_common::wire::Filesystem;

use super::probe::Signature;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Findings {
    pub signature: Signature,
    /// Mounted, or held by RAID, LVM or the like.
    pub in_use: bool,
    pub partitioned: bool,
    /// Where the first byte that is not zero was seen.
    pub data_at: Option<u64>,
    /// mkfs.xfs writes its superblock first, with a flag that it clears at the end.
    pub half_made: bool,
    /// The request of a wipe that was begun.
    pub half_wiped: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    Mount,
    Format(Filesystem),
    /// Completes "the device …".
    Refuse(String),
}

/// `interrupted`: this very device was proved blank, and the mkfs that followed was not seen to end.
pub fn judge(findings: &Findings, format: Option<Filesystem>, interrupted: bool) -> Verdict {
    let Findings { signature, in_use, partitioned, data_at, half_made, half_wiped } = findings;
    let refuse = |why: &str| Verdict::Refuse(why.to_owned());
    if half_wiped.is_some() {
        return refuse("is half wiped");
    }
    if *partitioned || signature.partition_table {
        return refuse("has a partition table");
    }
    let kind = signature.kind.as_deref().filter(|_| !(interrupted && *half_made));
    match (kind, format) {
        (Some(kind), Some(wanted)) if kind != wanted.as_str() => {
            refuse(&format!("holds {kind}, not {wanted}"))
        }
        (Some(kind), _) if kind.ends_with("_member") || ["swap", "crypto_LUKS", "bcache"].contains(&kind) => {
            refuse(&format!("holds {kind}, which is no filesystem"))
        }
        (Some(kind), _) => match &signature.uuid {
            Some(_) => Verdict::Mount,
            None => refuse(&format!("holds {kind} with no UUID to mount it by")),
        },
        (None, None) => refuse("holds no filesystem, and the volume has no `format`"),
        (None, Some(_)) if *in_use => refuse("is in use"),
        (None, Some(wanted)) if interrupted => Verdict::Format(wanted),
        (None, Some(wanted)) => match data_at {
            Some(offset) => refuse(&format!("holds data of an unknown kind at byte {offset}")),
            None => Verdict::Format(wanted),
        },
    }
}

#[cfg(test)]
mod tests {
    use Filesystem::{Ext4, Xfs};

    use super::*;

    #[test]
    fn formats_only_what_is_provably_blank() {
        let blank = Findings::default;
        let data = || Findings { data_at: Some(7), ..blank() };
        let holding = |kind: &str| Findings {
            signature: Signature { kind: Some(kind.into()), uuid: Some("1".into()), ..Signature::default() },
            ..data()
        };
        let refuse = |why: &str| Verdict::Refuse(why.into());
        for (findings, format, interrupted, verdict) in [
            (blank(), Some(Ext4), false, Verdict::Format(Ext4)),
            (blank(), None, false, refuse("holds no filesystem, and the volume has no `format`")),
            (data(), Some(Ext4), false, refuse("holds data of an unknown kind at byte 7")),
            (data(), Some(Ext4), true, Verdict::Format(Ext4)),
            (Findings { in_use: true, ..blank() }, Some(Ext4), true, refuse("is in use")),
            (Findings { partitioned: true, ..blank() }, Some(Ext4), true, refuse("has a partition table")),
            (holding("ext4"), Some(Ext4), false, Verdict::Mount),
            (holding("ext4"), Some(Ext4), true, Verdict::Mount),
            (
                Findings { half_wiped: Some("1".into()), ..holding("xfs") },
                None,
                false,
                refuse("is half wiped"),
            ),
            (holding("xfs"), None, false, Verdict::Mount),
            (holding("xfs"), Some(Ext4), true, refuse("holds xfs, not ext4")),
            (holding("LVM2_member"), None, false, refuse("holds LVM2_member, which is no filesystem")),
            (Findings { half_made: true, ..holding("xfs") }, Some(Xfs), true, Verdict::Format(Xfs)),
            (Findings { half_made: true, ..holding("xfs") }, Some(Xfs), false, Verdict::Mount),
        ] {
            assert_eq!(judge(&findings, format, interrupted), verdict, "{findings:?}");
        }
    }
}
