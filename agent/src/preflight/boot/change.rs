//! Changing the next boot's options. Each way checks first, and can be repeated.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::{GRUB_MENU, Loader, Options};
use crate::host::Job;
use crate::system::{Command, Root, fs};

const OLD_SUFFIX: &str = "muster-old";
/// Read after `/etc/default/grub` and the drop-ins of cloud images.
const GRUB_DROP_IN: &str = "/etc/default/grub.d/zz-muster.cfg";

impl Loader {
    pub async fn change(&self, job: &Job<'_>, options: &Options) -> Result<()> {
        let root = job.root;
        let (changed, place) = match self {
            Self::RpmOstree => (change_deployment(root, options).await?, "the next deployment"),
            Self::Grubby => (change_entries(root, options).await?, "every boot entry"),
            Self::DebianGrub => (change_menu(root, options).await?, GRUB_DROP_IN),
            Self::Pi(path) => (edit(root, path, options, |line| !line.trim().is_empty())?, *path),
            Self::Extlinux(path) => (edit(root, path, options, |line| begins_with(line, "append"))?, *path),
            Self::ByHand(place, _) => bail!("{place} is for a person to change"),
        };
        if changed {
            job.changed("boot options of", place, options.in_words("the command line"));
        }
        Ok(())
    }
}

fn begins_with(line: &str, keyword: &str) -> bool {
    line.split_whitespace().next().is_some_and(|word| word.eq_ignore_ascii_case(keyword))
}

fn edit(root: &Root, path: &str, options: &Options, has_options: fn(&str) -> bool) -> Result<bool> {
    let file = root.at(path).canonicalize().with_context(|| format!("cannot find {path}"))?;
    let old = std::fs::read_to_string(&file).with_context(|| format!("cannot read {path}"))?;
    ensure!(old.lines().any(has_options), "{path} has no line of options");
    let edited = |line: &str| if has_options(line) { options.applied_to(line) } else { line.to_owned() };
    let new: String = old.split_inclusive('\n').map(edited).collect();
    if new == old {
        return Ok(false);
    }
    keep_old(&file)?;
    // With the mode that it has, which on FAT is the only one to be had.
    fs::ensure(&file, new.as_bytes(), file.metadata()?.mode() & 0o777)
}

/// The first copy stays: it is of a file that has booted.
fn keep_old(file: &Path) -> Result<()> {
    let old = file.with_added_extension(OLD_SUFFIX);
    match file.metadata() {
        Ok(metadata) if !old.exists() => fs::copy(file, &old, metadata.mode() & 0o777),
        _ => Ok(()),
    }
}

/// The deployment that is running stays in the boot menu.
async fn change_deployment(root: &Root, options: &Options) -> Result<bool> {
    let kargs = || Command::find(root, "rpm-ostree").map(|command| command.arg("kargs"));
    let arguments = options.pending(&kargs()?.run().await?).for_rpm_ostree();
    if !arguments.is_empty() {
        kargs()?.args(&arguments).run().await?;
    }
    Ok(!arguments.is_empty())
}

async fn change_entries(root: &Root, options: &Options) -> Result<bool> {
    let entry = Command::find(root, "grubby")?.arg("--info=DEFAULT").run().await?;
    let present =
        entry.lines().find_map(|line| line.strip_prefix("args=")).context("grubby knows no boot entry")?;
    if options.pending(present.trim_matches('"')) == Options::default() {
        return Ok(false);
    }
    let entries = fs::list(&root.at("/boot/loader/entries"))?;
    let entries = entries.into_iter().filter(|path| path.extension().is_some_and(|ending| ending == "conf"));
    entries.chain([root.at("/etc/default/grub")]).try_for_each(|file| keep_old(&file))?;
    Command::find(root, "grubby")?.arg("--update-kernel=ALL").args(options.for_grubby()).run().await?;
    Ok(true)
}

async fn change_menu(root: &Root, options: &Options) -> Result<bool> {
    let in_menu = || {
        let menu = root.text(GRUB_MENU);
        let first = menu.lines().find(|line| begins_with(line, "linux"));
        first.is_some_and(|line| options.pending(line) == Options::default())
    };
    if in_menu() {
        return Ok(false);
    }
    keep_old(&root.at(GRUB_MENU))?;
    // Added to, since an earlier boot may have needed other options.
    let (earlier, lines) = (root.text(GRUB_DROP_IN), drop_in(options));
    if !earlier.contains(&lines) {
        fs::ensure(&root.at(GRUB_DROP_IN), (earlier + &lines).as_bytes(), 0o644)?;
    }
    Command::find(root, "update-grub")?.run().await?;
    ensure!(in_menu(), "`update-grub` did not carry {GRUB_DROP_IN} into {GRUB_MENU}");
    Ok(true)
}

fn drop_in(options: &Options) -> String {
    let mut text = "# Written by muster-agent: the kubelet needs these cgroup options.\n".to_owned();
    for word in &options.remove {
        for name in ["GRUB_CMDLINE_LINUX", "GRUB_CMDLINE_LINUX_DEFAULT"] {
            text += &format!("{name}=$(printf ' %s ' \"${name}\" | sed 's/ {word} / /g')\n");
        }
    }
    text + &format!("GRUB_CMDLINE_LINUX=\"$GRUB_CMDLINE_LINUX {}\"\n", options.add.join(" "))
}
