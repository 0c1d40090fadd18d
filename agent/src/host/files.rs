//! The spec's files.

use anyhow::{Context, Result};

use super::Job;
use crate::halt::Halt;
use crate::system::fs::{self, Owner};
use crate::system::{accounts, programs};

pub async fn apply(job: &Job<'_>, early: bool) -> Result<(), Halt> {
    let root = job.root;
    for file in job.host.files.iter().filter(|file| file.early == early) {
        if job.dry_run || file.remote.is_some() {
            return Err(Halt::failed("this agent cannot try `files` out or fetch them", "leave them out"));
        }
        let unowned = || format!("cannot find the owner of {}", file.path);
        let owner = Owner {
            user: accounts::user_id(root, &file.owner).await.with_context(unowned)?,
            group: accounts::group_id(root, &file.group).await.with_context(unowned)?,
        };
        let path = root.at(&file.path);
        fs::create_folders(fs::parent(&path), file.dir_mode.0)?;
        if fs::ensure_owned(&path, &file.content.0, file.mode.0, Some(owner))? {
            programs::relabel(root, &path).await?;
            job.changed("file", &file.path, "written");
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::host::Stage;
    use crate::testing::{Machine, Rig, cause};

    #[tokio::test]
    async fn sets_modes_and_writes_nothing_for_an_unknown_owner() {
        let rig = Rig::new(Machine::bare());
        let machine = &rig.machine;
        machine.write("/etc/passwd", &format!("app:x:{}:0::/:/bin/sh\n", nix::unistd::getuid()));
        let rest = format!("content: text, mode: 0640, dirMode: 0710, group: {}", nix::unistd::getgid());
        let files =
            format!("files: [{{path: /etc/app/a, owner: app, {rest}}}, {{path: /etc/b, owner: ap, {rest}}}]");
        let halt = rig.apply(Stage::Files, &files).await.unwrap_err();
        assert_eq!(cause(&halt), "cannot find the owner of /etc/b: there is no user `ap`");
        assert_eq!(["/etc", "/etc/app", "/etc/app/a"].map(|path| machine.mode(path)), [0o755, 0o710, 0o640]);
        assert!(!machine.has("/etc/b"));
    }
}
