//! The spec's files.

use anyhow::{Context, Result};
use muster_common::wire::File;

use crate::system::fs::{self, Owner};
use crate::system::{Root, accounts, programs};

pub async fn apply(root: &Root, files: &[File]) -> Result<()> {
    for file in files {
        let unowned = || format!("cannot find the owner of {}", file.path);
        let owner = Owner {
            user: accounts::user_id(root, &file.owner).await.with_context(unowned)?,
            group: accounts::group_id(root, &file.group).await.with_context(unowned)?,
        };
        let path = root.at(&file.path);
        fs::create_folders(fs::parent(&path), file.dir_mode.0)?;
        if fs::ensure_owned(&path, &file.content.0, file.mode.0, Some(owner))? {
            programs::relabel(root, &path).await?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use muster_common::mode::Mode;
    use muster_common::secret::Content;

    use super::*;
    use crate::testing::Machine;

    #[tokio::test]
    async fn sets_modes_and_writes_nothing_for_an_unknown_owner() {
        let machine = Machine::bare();
        machine.write("/etc/passwd", &format!("app:x:{}:0::/:/bin/sh\n", nix::unistd::getuid()));
        let file = |path: &str, owner: &str| File {
            path: path.into(),
            content: Content(b"text".into()),
            mode: Mode(0o640),
            dir_mode: Mode(0o710),
            owner: owner.into(),
            group: nix::unistd::getgid().to_string(),
            secret: false,
        };
        let error =
            apply(&machine.root, &[file("/etc/app/a", "app"), file("/etc/b", "ap")]).await.unwrap_err();
        assert_eq!(format!("{error:#}"), "cannot find the owner of /etc/b: there is no user `ap`");
        assert_eq!(["/etc", "/etc/app", "/etc/app/a"].map(|path| machine.mode(path)), [0o755, 0o710, 0o640]);
        assert!(!machine.has("/etc/b"));
    }
}
