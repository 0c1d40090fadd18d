//! A log, read from where the last reading ended. Nothing here is masked yet.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use muster_common::wire::MOST_LOG_LINES;
use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::system::{Command, Root};

/// Of one file or one answer of the journal, only this much of the end is read.
const WINDOW: u64 = 2 << 20;
const JOURNAL_LIMIT: Duration = Duration::from_secs(10);
/// Until a file has been still for this long, an unfinished line may be half a secret.
const SETTLED: Duration = Duration::from_secs(2);
const LEFT_OUT: &str = "-- lines were left out here, since they came too fast --";

pub enum Feed {
    Journal(Journal),
    Files(Files),
}

impl Feed {
    /// `format` is one of journalctl's.
    pub fn journal(root: &Root, unit: &'static str, format: &'static str) -> Self {
        Self::Journal(Journal { root: root.clone(), unit, format, cursor: None })
    }

    pub fn file(path: PathBuf) -> Self {
        Self::Files(Files { listed: vec![(path, None)], ..Files::default() })
    }

    /// Where a reading begins: the last `most` lines.
    pub async fn latest(&mut self, most: usize) -> Result<Vec<String>> {
        let mut lines = self.read(most).await?.0;
        Ok(lines.split_off(lines.len().saturating_sub(most)))
    }

    /// What has been written since the last call of either kind.
    pub async fn news(&mut self) -> Result<Vec<String>> {
        let (mut lines, cut) = self.read(MOST_LOG_LINES).await?;
        let surplus = lines.len().saturating_sub(MOST_LOG_LINES);
        if cut || surplus > 0 {
            lines.drain(..surplus);
            lines.insert(0, LEFT_OUT.to_owned());
        }
        Ok(lines)
    }

    /// Also says whether some were skipped.
    async fn read(&mut self, most: usize) -> Result<(Vec<String>, bool)> {
        match self {
            Self::Journal(journal) => journal.read(most).await,
            Self::Files(files) => files.read(),
        }
    }
}

pub struct Journal {
    root: Root,
    unit: &'static str,
    format: &'static str,
    cursor: Option<String>,
}

impl Journal {
    async fn read(&mut self, most: usize) -> Result<(Vec<String>, bool)> {
        let start = match &self.cursor {
            Some(cursor) => format!("--after-cursor={cursor}"),
            // Without a line there would be no cursor.
            None => format!("--lines={}", most.max(1)),
        };
        let output = File::from(memfd_create("journal", MFdFlags::MFD_CLOEXEC)?);
        let command = Command::find(&self.root, "journalctl")?
            .args(["--unit", self.unit, "--output", self.format, start.as_str()])
            .args(["--all", "--quiet", "--no-hostname", "--no-pager", "--show-cursor"]);
        command.logging_to(output.try_clone()?).within(JOURNAL_LIMIT).run().await?;
        let (mut lines, _, cut) = lines_of(&output, 0, true)?;
        if let Some(cursor) =
            lines.last().and_then(|last| last.strip_prefix("-- cursor: ")).map(str::to_owned)
        {
            lines.pop();
            // With nothing found, it may name another unit's entry.
            if !lines.is_empty() {
                self.cursor = Some(cursor);
            }
        }
        Ok((lines, cut))
    }
}

#[derive(Default)]
pub struct Files {
    /// Each with the title that is shown above its lines.
    pub listed: Vec<(PathBuf, Option<String>)>,
    places: BTreeMap<PathBuf, Place>,
    last_shown: Option<PathBuf>,
}

struct Place {
    /// A new file may be given the old one's inode.
    identity: (u64, Option<SystemTime>),
    offset: u64,
}

impl Files {
    fn read(&mut self) -> Result<(Vec<String>, bool)> {
        let (mut lines, mut skipped) = (Vec::new(), false);
        for (path, title) in &self.listed {
            let file = match File::open(path) {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => continue,
                opened => opened.with_context(|| format!("cannot read {}", path.display()))?,
            };
            let about = file.metadata()?;
            let identity = (about.ino(), about.created().ok());
            let known =
                self.places.get(path).filter(|it| it.identity == identity && it.offset <= about.len());
            let from = known.map_or(0, |place| place.offset);
            let settled = about.modified()?.elapsed().is_ok_and(|still| still > SETTLED);
            let (new, offset, cut) = lines_of(&file, from, settled)?;
            self.places.insert(path.clone(), Place { identity, offset });
            if !new.is_empty() && (from == 0 || self.last_shown.as_ref() != Some(path)) {
                lines.extend(title.iter().map(|title| format!("==> {title} <==")));
                self.last_shown = Some(path.clone());
            }
            lines.extend(new);
            skipped |= cut;
        }
        Ok((lines, skipped))
    }
}

/// The whole lines after `from`, where they end, and whether some were skipped.
fn lines_of(file: &File, from: u64, finished: bool) -> Result<(Vec<String>, u64, bool)> {
    let length = file.metadata()?.len().max(from);
    let start = from.max(length.saturating_sub(WINDOW));
    let mut bytes = vec![0; (length - start) as usize];
    let read = file.read_at(&mut bytes, start)?;
    let is_break = |byte: &u8| *byte == b'\n';
    let end = if finished { read } else { bytes[..read].iter().rposition(is_break).map_or(0, |at| at + 1) };
    let cut = start > from;
    let first = if cut { bytes[..end].iter().position(is_break).map_or(end, |at| at + 1) } else { 0 };
    let text = String::from_utf8_lossy(&bytes[first..end]);
    // One more than can be asked for, which shows that there were too many.
    let mut lines: Vec<String> =
        without_keys(&text).rev().take(MOST_LOG_LINES + 1).map(str::to_owned).collect();
    lines.reverse();
    Ok((lines, if end == 0 { from } else { start + end as u64 }, cut))
}

/// The mask knows only the spec's keys, and sees one line at a time.
fn without_keys(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    let mut in_key = false;
    let kept = text.lines().filter_map(|line| {
        if !line.contains("PRIVATE KEY-----") {
            let is_base64 =
                |word: &str| word.bytes().all(|it| it.is_ascii_alphanumeric() || b"+/=".contains(&it));
            in_key = in_key && line.rsplit(' ').next().is_some_and(is_base64);
            return (!in_key).then_some(line);
        }
        in_key = !line.contains("-----END");
        line.contains("-----BEGIN").then_some("[a private key]")
    });
    kept.collect::<Vec<_>>().into_iter()
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::testing::Machine;

    #[tokio::test]
    async fn a_file_is_followed_in_whole_lines_through_rotation_and_floods() {
        let machine = Machine::bare();
        let path = machine.root.at("/k3s.log");
        let append = |text: &str| {
            File::options()
                .create(true)
                .append(true)
                .open(&path)
                .unwrap()
                .write_all(text.as_bytes())
                .unwrap();
        };
        let mut feed = Feed::file(path.clone());
        assert!(feed.latest(2).await.unwrap().is_empty());
        append("one\ntwo\nhalf a sec");
        assert_eq!(feed.news().await.unwrap(), ["one", "two"]);
        append(
            "ret\n-----BEGIN EC PRIVATE KEY-----\nMHcCAQEE\nAwEH==\n-----END EC PRIVATE KEY-----\nthree\n",
        );
        assert_eq!(feed.news().await.unwrap(), ["half a secret", "[a private key]", "three"]);
        assert_eq!(Feed::file(path.clone()).latest(1).await.unwrap(), ["three"]);
        machine.write("/k3s.log", "rotated\n");
        assert_eq!(feed.news().await.unwrap(), ["rotated"]);
        append(&format!("{}\nafter\n", "x".repeat(WINDOW as usize)));
        assert_eq!(feed.news().await.unwrap(), [LEFT_OUT, "after"]);
    }

    #[tokio::test]
    async fn the_journal_is_followed_by_its_cursor() {
        let machine = Machine::bare();
        let answers =
            "case $5 in --lines=1) echo old; echo '-- cursor: a';; *=a) echo new; echo '-- cursor: b';;
                       *=b) echo '-- cursor: elsewhere';; *) exit 1;; esac";
        machine.program("journalctl", answers);
        let mut feed = Feed::journal(&machine.root, "k3s", "cat");
        assert!(feed.latest(0).await.unwrap().is_empty());
        assert_eq!(feed.news().await.unwrap(), ["new"]);
        assert!(feed.news().await.unwrap().is_empty() && feed.news().await.unwrap().is_empty());
    }
}
