//! Printing, and asking.

use std::fmt::Display;
use std::io::{self, BufRead, ErrorKind, IsTerminal, Write};

use anyhow::{Context, Result, anyhow, bail, ensure};
use comfy_table::{Table, presets};
use muster_common::secret::Secret;
use muster_common::text;
use nix::sys::termios::{self, LocalFlags, SetArg};
use serde::Serialize;

#[derive(Debug, Clone, Copy, clap::Args)]
pub struct Output {
    /// A table for people, or JSON or YAML for programs
    #[arg(short = 'o', long = "output", default_value = "table", value_name = "FORMAT", ignore_case = true)]
    form: Form,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Form {
    Table,
    Json,
    Yaml,
}

impl Output {
    pub fn print<T: Serialize>(self, value: &T, for_people: impl FnOnce(&T) -> String) -> Result<()> {
        match self.form {
            Form::Table => text(&for_people(value)),
            Form::Json => line(serde_json::to_string_pretty(value)?),
            Form::Yaml => text(&serde_saphyr::to_string(value)?),
        }
    }
}

/// To stdout. A reader that has had enough, such as `head`, is no failure.
pub fn text(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

pub fn line(line: impl Display) -> Result<()> {
    text(&format!("{line}\n"))
}

/// Columns with no borders and one row a line, for `grep` and `awk`.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt() + "\n"
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

pub fn confirm(question: &str, yes: bool) -> Result<()> {
    if yes {
        return Ok(());
    }
    ensure!(io::stdin().is_terminal(), "{question} Add --yes to go ahead");
    eprint!("{question} [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    if !matches!(&*answer.trim().to_lowercase(), "y" | "yes") {
        bail!("nothing was changed");
    }
    Ok(())
}

/// One line from stdin, not shown if that is a terminal.
pub fn ask_secret(prompt: &str) -> Result<Secret> {
    let terminal = termios::tcgetattr(io::stdin()).ok();
    if let Some(mut quiet) = terminal.clone() {
        eprint!("{prompt}");
        quiet.local_flags = (quiet.local_flags - LocalFlags::ECHO) | LocalFlags::ECHONL;
        termios::tcsetattr(io::stdin(), SetArg::TCSANOW, &quiet)?;
    }
    let mut answer = Vec::new();
    let read = io::stdin().lock().read_until(b'\n', &mut answer);
    terminal.map(|before| termios::tcsetattr(io::stdin(), SetArg::TCSANOW, &before)).transpose()?;
    read.context("cannot read standard input")?;
    // In UTF-16, the line's end has a second byte.
    if answer.starts_with(&[0xff, 0xfe]) && answer.ends_with(b"\n") {
        answer.push(0);
    }
    let answer = text::decode(&answer).map_err(|(_, cause)| anyhow!("standard input: {cause}"))?;
    Ok(Secret::new(answer.trim()))
}
