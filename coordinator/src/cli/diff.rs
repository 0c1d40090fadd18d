//! `diff`.

use std::path::PathBuf;

use anyhow::Result;

use super::client::Client;
use super::clusters::memory::Memory;
use super::credentials::Credentials;
use super::output::Output;
use super::spec_file::{Settings, SpecFile};
use crate::fleet::Outcome;
use crate::fleet::diff::{Action, Change, Difference, NodeGroup};

const MOST_NAMES: usize = 12;

#[derive(clap::Args)]
pub struct Diff {
    /// The spec, in YAML or JSON; - for standard input
    #[arg(short, long)]
    file: PathBuf,
    #[command(flatten)]
    settings: Settings,
    /// Exit with 0 for no change, 1 for changes and 2 for an error
    #[arg(long)]
    exit_code: bool,
    #[command(flatten)]
    output: Output,
}

impl Diff {
    pub async fn run(self) -> Result<()> {
        match self.show().await {
            Ok(Outcome::Created | Outcome::Changed) if self.exit_code => std::process::exit(1),
            Err(error) if self.exit_code => {
                eprintln!("muster: {error:#}");
                std::process::exit(2)
            }
            shown => shown.map(drop),
        }
    }

    async fn show(&self) -> Result<Outcome> {
        let file = SpecFile::read_with(&self.file, &self.settings.set)?;
        let (name, (mut request, _)) = (file.cluster(), file.into_request()?);
        let credentials = Credentials::find()?;
        let memory = Memory::of(credentials.ca, &name);
        request.last_seen = memory.recall();
        let difference: Difference = Client::with(credentials)?.post(&["diff"], &request).await?;
        self.output.print(&difference, describe)?;
        if let Some(present) = difference.present.as_ref().filter(|_| difference.overwrites_unseen) {
            eprintln!(
                "warning: {present}, is new to you; applying this file undoes whatever it lacks of that"
            );
        }
        memory.keep(difference.seen);
        Ok(difference.outcome)
    }
}

fn describe(difference: &Difference) -> String {
    let cluster = &difference.cluster;
    let mut text = match &difference.present {
        Some(present) => format!("cluster {cluster} is at {present}\n"),
        None => format!("cluster {cluster} does not exist yet (revision 0)\n"),
    };
    if difference.outcome == Outcome::Unchanged {
        return text + "no changes\n";
    }
    if !difference.changes.is_empty() {
        text += "\ncluster:\n";
        text.extend(difference.changes.iter().map(describe_change));
    }
    for group in &difference.nodes {
        text += &format!("\n{}:\n", heading(group));
        text.extend(group.waits.iter().map(|cause| format!("  ! waits: {cause}\n")));
        text.extend(group.changes.iter().map(describe_change));
    }
    let count = |chosen: fn(&NodeGroup) -> bool| -> usize {
        difference.nodes.iter().filter(|group| chosen(group)).map(|group| group.names.len()).sum()
    };
    let (changed, restarted) = (count(|_| true), count(|group| group.restart));
    text + &format!(
        "\nnodes: {changed} to change, {restarted} to restart, {} unchanged\n",
        difference.unchanged_nodes
    )
}

fn heading(group: &NodeGroup) -> String {
    if let Some(pool) = &group.new_in_pool {
        return format!("a new node of pool {pool}");
    }
    let mut names: Vec<_> = group.names.iter().take(MOST_NAMES).map(ToString::to_string).collect();
    if group.names.len() > MOST_NAMES {
        names.push(format!("and {} more", group.names.len() - MOST_NAMES));
    }
    let effect = match group.restart {
        true => format!("restart, for {}", group.restart_reasons.join(", ")),
        false if group.leaves => "drained and taken out".to_owned(),
        false => "no restart".to_owned(),
    };
    format!("{} ({effect})", names.join(", "))
}

fn describe_change(change: &Change) -> String {
    let sign = match change.action {
        Action::Add => '+',
        Action::Change => '~',
        Action::Remove => '-',
    };
    let what = format!("{} {}", change.kind, change.name);
    let detail = if change.detail.is_empty() { String::new() } else { format!(": {}", change.detail) };
    let lines: String = change.lines.iter().map(|line| format!("      {line}\n")).collect();
    format!("  {sign} {}{detail}\n{lines}", what.trim_end())
}
