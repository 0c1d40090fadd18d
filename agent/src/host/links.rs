//! The spec's `links`.

use std::ffi::OsString;
use std::path::Path;

use nix::fcntl::AtFlags;
use nix::unistd::{UnlinkatFlags, linkat};

use super::Job;
use super::files::batch::Batch;
use super::files::tree::{Found, Kind, Tree, cannot, in_the_way, name_of};
use crate::halt::Halt;
use crate::system::fs;

/// What must happen before a link can take its place.
enum Clearing {
    Nothing,
    /// A second name, so that the path is never without its file.
    KeepAs(OsString),
    RemoveFolder,
}

pub async fn apply(job: &Job<'_>) -> Result<(), Halt> {
    if job.host.links.is_empty() {
        return Ok(());
    }
    let (mut tree, mut edits) = (Tree::new(job.root), Vec::new());
    for link in &job.host.links {
        let (path, target) = (Path::new(&link.path), &link.target);
        if is_same_place(&mut tree, path, &fs::parent(path).join(target)) {
            continue;
        }
        let (clearing, detail) = match tree.find(path)? {
            None => (Clearing::Nothing, format!("created, to {target}")),
            Some(Found { kind: Kind::Link(old), .. }) if old == Path::new(target) => continue,
            Some(Found { kind: Kind::Link(old), .. }) => {
                (Clearing::Nothing, format!("from {} to {target}", old.display()))
            }
            Some(Found { kind: Kind::File, inode, .. }) => {
                let (clearing, name) = spare_name(&mut tree, path, inode)?;
                (clearing, format!("created, to {target}; the file that was there is now {name}"))
            }
            Some(Found { kind: Kind::Folder, .. }) if fs::list(&job.root.at(path))?.is_empty() => {
                (Clearing::RemoveFolder, format!("created, to {target}, in place of an empty folder"))
            }
            Some(Found { kind: Kind::Folder, .. }) => {
                return Err(in_the_way("a folder that is not empty", path, "a link"));
            }
            Some(_) => return Err(in_the_way("a device, pipe or socket", path, "a link")),
        };
        tree.check_writable(fs::parent(path), path)?;
        edits.push((link, clearing, detail));
    }
    if !job.dry_run {
        let mut batch = Batch::new(job);
        for (link, clearing, _) in &edits {
            let path = Path::new(&link.path);
            match clearing {
                Clearing::Nothing => {}
                Clearing::RemoveFolder => batch.remove(path, UnlinkatFlags::RemoveDir)?,
                Clearing::KeepAs(name) => {
                    let folder = &batch.folders(fs::parent(path), 0o755, None)?.file;
                    let kept = linkat(folder, name_of(path), folder, &**name, AtFlags::empty());
                    kept.map_err(|errno| cannot("keep", path)(errno.into()))?;
                }
            }
            batch.link(path, Path::new(&link.target), None)?;
        }
        batch.commit().await?;
    }
    edits.into_iter().for_each(|(link, _, detail)| job.changed("link", &link.path, detail));
    Ok(())
}

/// As /bin/bash and /usr/bin/bash are on most hosts. The link would replace its own target.
fn is_same_place(tree: &mut Tree<'_>, path: &Path, target: &Path) -> bool {
    let mut folder_of = |path| match tree.reach(fs::parent(path)) {
        Ok((folder, None)) => Some(folder.path.clone()),
        _ => None,
    };
    name_of(path) == name_of(target) && folder_of(path).is_some_and(|own| Some(own) == folder_of(target))
}

/// The first that is free, or that an interrupted run has given to this very file.
fn spare_name(tree: &mut Tree<'_>, path: &Path, inode: u64) -> Result<(Clearing, String), Halt> {
    let first = format!("{}.muster-old", name_of(path).display());
    let (mut name, mut number) = (first.clone(), 1);
    loop {
        match tree.find(&path.with_file_name(&name))? {
            None => return Ok((Clearing::KeepAs(name.clone().into()), name)),
            Some(found) if found.inode == inode => return Ok((Clearing::Nothing, name)),
            Some(_) => number += 1,
        }
        name = format!("{first}-{number}");
    }
}

#[cfg(test)]
mod tests {
    use crate::host::Stage;
    use crate::testing::{Machine, Rig, cause};

    #[tokio::test]
    async fn a_link_is_made_and_repointed_and_every_file_in_its_way_is_kept() {
        let rig = Rig::new(Machine::bare());
        let (machine, path) = (&rig.machine, rig.machine.root.at("/etc/localtime"));
        let link = |target| format!("links: [{{path: /etc/localtime, target: {target}}}]");
        machine.write("/etc/localtime", "first");
        // As a power cut leaves it.
        std::fs::hard_link(&path, machine.root.at("/etc/localtime.muster-old")).unwrap();
        let kept =
            "link /etc/localtime: created, to UTC; the file that was there is now localtime.muster-old";
        assert_eq!(rig.dry_run(Stage::Links, &link("UTC")).await.unwrap(), [kept]);
        assert_eq!(rig.apply(Stage::Links, &link("UTC")).await.unwrap(), [kept]);
        assert_eq!(rig.apply(Stage::Links, &link("UTC")).await.unwrap(), [""; 0]);
        assert_eq!(
            rig.apply(Stage::Links, &link("CET")).await.unwrap(),
            ["link /etc/localtime: from UTC to CET"]
        );

        std::fs::remove_file(&path).unwrap();
        machine.write("/etc/localtime", "second");
        rig.apply(Stage::Links, &link("CET")).await.unwrap();
        assert_eq!(path.read_link().unwrap().to_str(), Some("CET"));
        let kept = ["", "-2"].map(|end| machine.root.text(format!("/etc/localtime.muster-old{end}")));
        assert_eq!(kept, ["first", "second"]);
    }

    #[tokio::test]
    async fn a_link_never_replaces_its_own_target() {
        let rig = Rig::new(Machine::bare());
        rig.machine.write("/usr/bin/bash", "program");
        std::os::unix::fs::symlink("usr/bin", rig.machine.root.at("/bin")).unwrap();
        for target in ["/usr/bin/bash", "../bin/bash", "bash"] {
            let links = format!("links: [{{path: /bin/bash, target: {target}}}]");
            assert_eq!(rig.apply(Stage::Links, &links).await.unwrap(), [""; 0]);
        }
        assert_eq!(rig.machine.root.text("/bin/bash"), "program");
    }

    #[tokio::test]
    async fn a_folder_gives_way_only_when_it_is_empty() {
        let rig = Rig::new(Machine::bare());
        let links = "links: [{path: /new/a, target: /b}, {path: /data, target: /mnt/data}]";
        rig.machine.write("/data/precious", "");
        let halt = rig.apply(Stage::Links, links).await.unwrap_err();
        assert_eq!(cause(&halt), "/data is a folder that is not empty, where a link should be");
        assert!(!rig.machine.has("/new"));
        std::fs::remove_file(rig.machine.root.at("/data/precious")).unwrap();
        assert_eq!(rig.apply(Stage::Links, links).await.unwrap().len(), 2);
        assert!(["/data", "/new/a"].iter().all(|path| rig.machine.root.at(path).is_symlink()));
    }
}
