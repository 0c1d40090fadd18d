//! Whether a device may be formatted.

use muster_common::wire::Filesystem;

/// What `blkid` recognizes.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Signature {
    pub kind: Option<String>,
    pub uuid: Option<String>,
    pub partition_table: bool,
}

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
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    Mount {
        filesystem: String,
        uuid: String,
    },
    Format(Filesystem),
    /// Finish the formatting that was interrupted.
    FormatAgain(Filesystem),
    /// Completes "the device …".
    Refuse(String),
}

/// `interrupted`: this very device was proved blank, and the mkfs that followed was not seen to end.
pub fn judge(findings: &Findings, format: Option<Filesystem>, interrupted: bool) -> Verdict {
    let Findings { signature, in_use, partitioned, data_at, half_made } = findings;
    let refuse = |why: &str| Verdict::Refuse(why.to_owned());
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
            Some(uuid) => Verdict::Mount { filesystem: kind.to_owned(), uuid: uuid.clone() },
            None => refuse(&format!("holds {kind} with no UUID to mount it by")),
        },
        (None, None) => refuse("holds no filesystem, and the volume has no `format`"),
        (None, Some(_)) if *in_use => refuse("is in use"),
        (None, Some(wanted)) if interrupted => Verdict::FormatAgain(wanted),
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
            signature: Signature { kind: Some(kind.into()), uuid: Some("1".into()), partition_table: false },
            ..data()
        };
        let mount = |kind: &str| Verdict::Mount { filesystem: kind.into(), uuid: "1".into() };
        let refuse = |why: &str| Verdict::Refuse(why.into());
        for (findings, format, interrupted, verdict) in [
            (blank(), Some(Ext4), false, Verdict::Format(Ext4)),
            (blank(), None, false, refuse("holds no filesystem, and the volume has no `format`")),
            (data(), Some(Ext4), false, refuse("holds data of an unknown kind at byte 7")),
            (data(), Some(Ext4), true, Verdict::FormatAgain(Ext4)),
            (Findings { in_use: true, ..blank() }, Some(Ext4), true, refuse("is in use")),
            (Findings { partitioned: true, ..blank() }, Some(Ext4), true, refuse("has a partition table")),
            (holding("ext4"), Some(Ext4), false, mount("ext4")),
            (holding("ext4"), Some(Ext4), true, mount("ext4")),
            (holding("xfs"), None, false, mount("xfs")),
            (holding("xfs"), Some(Ext4), true, refuse("holds xfs, not ext4")),
            (holding("LVM2_member"), None, false, refuse("holds LVM2_member, which is no filesystem")),
            (Findings { half_made: true, ..holding("xfs") }, Some(Xfs), true, Verdict::FormatAgain(Xfs)),
            (Findings { half_made: true, ..holding("xfs") }, Some(Xfs), false, mount("xfs")),
        ] {
            assert_eq!(judge(&findings, format, interrupted), verdict, "{findings:?}");
        }
    }
}
