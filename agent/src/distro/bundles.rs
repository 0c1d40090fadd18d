//! Archives of images, in the folder that the distro imports from.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Context;
use muster_common::distro::Distro;
use muster_common::wire::Remote;

use super::Layout;
use crate::halt::Halt;
use crate::host::Job;
use crate::system::fs;

const PREFIX: &str = "muster-";

/// Archives that have left the spec are removed, which lets the distro collect their images.
pub async fn place(job: &Job<'_>, distro: Distro, bundles: &[Remote]) -> Result<(), Halt> {
    let layout = Layout::of(distro);
    let folder = job.root.at(layout.in_data(layout.images));
    // On the data volume, but out of the distro's sight: it imports whatever appears in its folder.
    let downloads = job.root.at(layout.in_data(fs::DOWNLOADS));
    let present = fs::list(&folder)?;
    for bundle in bundles {
        let digest = bundle.sha256.to_string();
        if present.iter().any(|path| digest_of(path) == Some(&digest)) {
            continue;
        }
        let file = downloads.join(&digest);
        fs::create_folders(fs::parent(&downloads), 0o755)?;
        job.surroundings.download(bundle, &file).await?;
        let target = folder.join(format!("{PREFIX}{digest}.{}", extension(&file, distro)?));
        fs::create_folders(&folder, 0o755)?;
        move_file(file, target).await?;
        job.changed("images", &digest[..12], "placed");
    }
    let is_wanted = |digest: &str| bundles.iter().any(|bundle| bundle.sha256.to_string() == digest);
    let unwanted =
        present.into_iter().filter(|path| digest_of(path).is_some_and(|digest| !is_wanted(digest)));
    unwanted.chain(fs::list(&downloads)?).try_for_each(|path| fs::remove(&path))?;
    let _ = std::fs::remove_dir(downloads);
    Ok(())
}

/// Only for an archive that the agent placed.
fn digest_of(path: &Path) -> Option<&str> {
    let (digest, _) = path.file_name()?.to_str()?.strip_prefix(PREFIX)?.split_once('.')?;
    (digest.len() == 64).then_some(digest)
}

/// k3s goes by the name, and a URL's says little.
fn extension(file: &Path, distro: Distro) -> Result<&'static str, Halt> {
    let mut head = Vec::new();
    let read = std::fs::File::open(file).and_then(|file| file.take(262).read_to_end(&mut head));
    read.with_context(|| format!("cannot read {}", file.display()))?;
    let extension = match head[..] {
        _ if head.get(257..) == Some(b"ustar") => return Ok("tar"),
        [0x1f, 0x8b, ..] => Some("tar.gz"),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Some("tar.zst"),
        [0x04, 0x22, 0x4d, 0x18, ..] => Some("tar.lz4"),
        [b'B', b'Z', b'h', ..] => Some("tar.bz2"),
        _ => None,
    };
    extension.filter(|_| distro == Distro::K3s).ok_or_else(|| {
        let digest = file.file_name().unwrap_or_default().display();
        let cause =
            format!("the entry of `images` with the digest {digest} is no archive that {distro} imports");
        Halt::failed(cause, "give a plain tar archive, as `docker save` or `ctr images export` writes")
    })
}

async fn move_file(from: PathBuf, to: PathBuf) -> anyhow::Result<()> {
    fs::unblocked(move || fs::rename(&from, &to).or_else(|_| fs::copy(&from, &to, 0o600))).await
}

#[cfg(test)]
mod tests {
    use muster_common::digest::Sha256;

    use super::*;
    use crate::testing::{Machine, Rig, cause};

    #[tokio::test]
    async fn archives_are_named_by_their_kind_and_only_its_own_are_taken_back() {
        let (rig, host) = (Rig::new(Machine::bare()), Default::default());
        let publish = |text: &str| {
            rig.machine.write(&format!("/upstream/{}", Sha256::of(text)), text);
            Remote { sha256: Sha256::of(text), url: None }
        };
        let (tar, bzip2) = (publish(&format!("{:257}ustar", "")), publish("BZh9"));
        let folder = "/var/lib/rancher/k3s/agent/images";
        rig.machine.write(&format!("{folder}/muster-mine.tar"), "");
        let names = || -> Vec<_> {
            let paths = fs::list(&rig.machine.root.at(folder)).unwrap().into_iter();
            paths.map(|path| path.file_name().unwrap().display().to_string()).collect()
        };

        place(&rig.job(&host), Distro::K3s, &[tar.clone(), bzip2.clone()]).await.unwrap();
        assert!(names().contains(&format!("muster-{}.tar.bz2", bzip2.sha256)));
        place(&rig.job(&host), Distro::K3s, std::slice::from_ref(&tar)).await.unwrap();
        assert_eq!(names(), [format!("muster-{}.tar", tar.sha256), "muster-mine.tar".to_owned()]);

        let refused = place(&rig.job(&host), Distro::K0s, &[bzip2]).await.unwrap_err();
        assert!(cause(&refused).ends_with("is no archive that k0s imports"));
    }
}
