//! `runcmd` and `bootcmd`. Each is one script to cloud-init, which goes on after a failure and never runs it again.

use super::installer::Installer;
use crate::import::draft::Draft;
use crate::import::input::{Item, Value};
use crate::import::notes::Notes;
use crate::import::scripts::{Hazard, once};

const COMPOUND_WORDS: [&str; 7] = ["if", "for", "while", "until", "case", "{", "("];
const PARTITIONERS: [&str; 7] = ["sgdisk", "gdisk", "sfdisk", "fdisk", "parted", "growpart", "resize2fs"];
const EDITING: [&str; 6] = ["sed -i", "rm ", "mv ", "chmod ", "chown ", ">"];

#[derive(Default)]
struct Script {
    text: String,
    from: Vec<Item>,
}

impl Script {
    fn add(&mut self, command: &str, item: &Item) {
        self.text += &format!("{}\n", command.trim_end_matches('\n'));
        self.from.push(item.clone());
    }

    fn finish(self, list: &mut Draft, guard: fn(String) -> String) {
        if !self.from.is_empty() {
            // The blank line ends a last command that has a stray backslash.
            let gap = if self.text.ends_with("\\\n") { "\n" } else { "" };
            let text =
                format!("set +e  # as in cloud-init, a failure stops nothing\n{}{gap}exit 0\n", self.text);
            list.push(Draft { from: self.from, ..Draft::text(guard(text)) });
        }
    }
}

pub fn convert(config: &Item, host: &mut Draft, installer: &mut Installer, notes: &mut Notes) {
    let [mut early, mut before, mut after] = <[Script; 3]>::default();
    if let Some(list) = config.get("bootcmd").filter(partitions) {
        // By then cloud-init has grown the root file system, and a smaller partition would cut it off.
        let advice = "this changes partitions, which is safe only early in the boot; \
                      keep it in a cloud-config for `user-data --merge`";
        notes.leave_out(&list, advice);
    } else if let Some(list) = config.get("bootcmd") {
        notes.changed(&list, "this is now `hooks.apply.before`, which runs first and when `host` changes; for every boot, use `host.units`");
        for (item, command) in commands(&list, notes) {
            match installer.hazard(&command) {
                Some(hazard) => notes.leave_out(&item, hazard.advice()),
                None => early.add(&command, &item),
            }
        }
    }
    let mut installed = false;
    for (item, command) in config.get("runcmd").map(|list| commands(&list, notes)).unwrap_or_default() {
        point_out_edits(&command, &item, host, notes);
        for piece in pieces(&command, installer) {
            match installer.hazard(&piece) {
                Some(Hazard::Installs) => {
                    installer.read(&piece, &item, notes);
                    installed = true;
                }
                Some(hazard) => notes.leave_out(&item.part("", ""), hazard.advice()),
                None if installed || (installer.is_found() && piece.contains("kubectl ")) => {
                    let how = "this follows the installer, so it now runs once in `hooks.apply.after`, \
                               where no earlier `cd` or variable holds";
                    notes.changed(&item, how);
                    after.add(&piece, &item.part("", ""));
                }
                None => before.add(&piece, &item.part("", "")),
            }
        }
    }
    before.finish(host.at("run"), |text| text);
    early.finish(host.at("hooks.apply.before"), |text| text);
    after.finish(host.at("hooks.apply.after"), |text| once("runcmd", &text));
}

fn partitions(item: &Item) -> bool {
    let mut words = item.text().unwrap_or_default().split(|c: char| !c.is_alphanumeric());
    words.any(|word| PARTITIONERS.contains(&word)) || item.children().iter().any(partitions)
}

/// Text is pasted, and a list is quoted word by word.
fn commands(list: &Item, notes: &mut Notes) -> Vec<(Item, String)> {
    let mut commands = Vec::new();
    for item in list.items() {
        let command = match item.value() {
            Value::List(words) => (words.iter().map(Item::text).collect::<Option<Vec<_>>>())
                .and_then(|words| shlex::try_join(words).ok()),
            _ => item.text().map(str::to_owned),
        };
        match command {
            Some(command) if item.text().is_none() => commands.push((item.retold(&command), command)),
            Some(command) => commands.push((item, command)),
            // Retold, so that the note does not list the command as a key.
            None => notes
                .leave_out(&item.retold(""), "this is no command; put quotes around text that holds `: `"),
        }
    }
    commands
}

/// The command whole, or where a hazard can be cut out of it, line by line.
fn pieces(command: &str, installer: &Installer) -> Vec<String> {
    let is_compound = command.contains("<<")
        || command.split(|c: char| c.is_whitespace() || c == ';').any(|word| COMPOUND_WORDS.contains(&word));
    if is_compound || installer.hazard(command).is_none() {
        return vec![command.to_owned()];
    }
    let mut lines: Vec<String> = Vec::new();
    for line in command.lines() {
        match lines.last_mut() {
            Some(last) if last.trim_end().ends_with(['\\', '|', '&']) || shlex::split(last).is_none() => {
                *last += &format!("\n{line}")
            }
            _ => lines.push(line.to_owned()),
        }
    }
    lines
}

fn point_out_edits(command: &str, item: &Item, host: &Draft, notes: &mut Notes) {
    let files = host.find("files").map(Draft::children).unwrap_or_default();
    let edits = |line: &str, path: &str| {
        line.find(path).is_some_and(|at| EDITING.iter().any(|word| line[..at].contains(word)))
    };
    if files
        .iter()
        .filter_map(|file| file.text_at("path"))
        .any(|path| command.lines().any(|line| edits(line, path)))
    {
        notes.check(item, "this seems to change a file of `host.files`, which the agent would put back; change that entry instead");
    }
}
