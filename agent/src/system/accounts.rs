//! Users and groups, without libc's lookups: a static glibc would load the host's NSS modules.

use anyhow::{Context, Result};

use super::{Command, Root};

pub async fn user_id(root: &Root, name: &str) -> Result<u32> {
    look_up(root, "passwd", name).await.with_context(|| format!("there is no user `{name}`"))
}

pub async fn group_id(root: &Root, name: &str) -> Result<u32> {
    look_up(root, "group", name).await.with_context(|| format!("there is no group `{name}`"))
}

async fn look_up(root: &Root, database: &str, name: &str) -> Option<u32> {
    if let Some(id) = name.parse().ok().or((name == "root").then_some(0)) {
        return Some(id);
    }
    if let Some(id) = id_in(&root.text(format!("/etc/{database}")), name) {
        return Some(id);
    }
    id_in(&Command::find(root, "getent").ok()?.args([database, name]).run().await.ok()?, name)
}

fn id_in(entries: &str, name: &str) -> Option<u32> {
    entries
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.split(':').nth(1)?.parse().ok())
}

/// Creates a system account that cannot log in, unless it exists or the host has no tool for it.
pub async fn ensure_system_user(root: &Root, name: &str, home: &str) -> Result<()> {
    if user_id(root, name).await.is_ok() {
        return Ok(());
    }
    let shells = ["/usr/sbin/nologin", "/sbin/nologin"];
    let shell = shells.into_iter().find(|shell| root.at(shell).exists()).unwrap_or("/bin/false");
    let command = match (Command::find(root, "useradd"), Command::find(root, "adduser")) {
        (Ok(useradd), _) => useradd.args(["--system", "--no-create-home", "--home-dir", home]),
        (_, Ok(adduser)) => {
            adduser.args(["--system", "--no-create-home", "--disabled-password", "--home", home])
        }
        _ => return Ok(()),
    };
    command.args(["--shell", shell, name]).run().await.map(drop)
}
