//! What is installed, under its own name or one that it provides.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind};

use anyhow::{Context, Result, ensure};

use super::Manager;
use crate::system::{Command, Root, fs};

pub struct Survey<'a> {
    pub missing: Vec<&'a str>,
    /// Some earlier run of the manager did not come to its end.
    pub unfinished: bool,
}

pub async fn survey<'a>(root: &Root, manager: Manager, wanted: &[&'a str]) -> Result<Survey<'a>> {
    let mut survey = Survey { missing: wanted.to_vec(), unfinished: false };
    match manager {
        _ if wanted.is_empty() => {}
        Manager::Apt => {
            survey.read(root, "/var/lib/dpkg/status", dpkg_line)?;
            // dpkg's journal, which it folds into the status file when it ends.
            survey.unfinished |= !fs::list(&root.at("/var/lib/dpkg/updates"))?.is_empty();
        }
        Manager::Apk => {
            survey.read(root, "/lib/apk/db/installed", apk_line)?;
            survey.read(root, "/usr/lib/apk/db/installed", apk_line)?;
        }
        _ => survey.ask_rpm(root).await?,
    }
    Ok(survey)
}

/// One package's paragraph in a database.
#[derive(Default)]
struct Entry {
    names: Vec<String>,
    removed: bool,
    broken: bool,
}

fn dpkg_line(line: &str, entry: &mut Entry) {
    match line.split_once(": ") {
        Some(("Package" | "Provides", names)) => {
            entry.names.extend(
                names.split(',').filter_map(|name| name.split_whitespace().next()).map(str::to_owned),
            );
        }
        Some(("Status", status)) => {
            entry.removed = status.ends_with(" config-files") || status.ends_with(" not-installed");
            entry.broken = !entry.removed && !status.ends_with(" ok installed");
        }
        _ => {}
    }
}

fn apk_line(line: &str, entry: &mut Entry) {
    match line.split_once(':') {
        Some(("P" | "p", names)) => {
            entry.names.extend(names.split(' ').filter_map(|name| name.split('=').next()).map(str::to_owned));
        }
        // Its files or a script failed.
        Some(("f", flags)) => entry.broken = flags.contains(['f', 's']),
        _ => {}
    }
}

impl Survey<'_> {
    /// Line by line, since the file can be larger than all the agent's memory.
    fn read(&mut self, root: &Root, path: &str, read_line: fn(&str, &mut Entry)) -> Result<()> {
        let file = match File::open(root.at(path)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            file => file.with_context(|| format!("cannot read {path}"))?,
        };
        let mut entry = Entry::default();
        for line in BufReader::new(file).split(b'\n').chain([Ok(Vec::new())]) {
            let line = line.with_context(|| format!("cannot read {path}"))?;
            if !line.is_empty() {
                read_line(&String::from_utf8_lossy(&line), &mut entry);
                continue;
            }
            let Entry { names, removed, broken } = std::mem::take(&mut entry);
            self.unfinished |= broken;
            self.missing.retain(|wanted| removed || broken || !names.iter().any(|name| name == wanted));
        }
        Ok(())
    }

    async fn ask_rpm(&mut self, root: &Root) -> Result<()> {
        let query = Command::find(root, "rpm")?.args(["--query", "--whatprovides"]).args(&self.missing);
        let answer = query.output().await?;
        let absent = || answer.stdout.lines().filter_map(|line| line.strip_prefix("no package provides "));
        self.missing.retain(|wanted| absent().any(|name| name == *wanted));
        let complaint = answer.stderr.lines().next().unwrap_or_default();
        ensure!(
            answer.status.success() || !self.missing.is_empty(),
            "rpm cannot read its database: {complaint}"
        );
        Ok(())
    }
}
