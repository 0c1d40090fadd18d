//! SELinux's policy, and the labels of programs.

use std::path::Path;

use anyhow::{Result, ensure};

use super::{Command, Root, fs, programs};

/// What takes a service out of init's domain and into the one that may run containers.
const RUNTIME_TYPE: &str = "container_runtime_exec_t";
const PROGRAM_TYPE: &str = "bin_t";

const MODE: &str = "/sys/fs/selinux/enforce";

pub fn is_enabled(root: &Root) -> bool {
    root.at(MODE).exists()
}

pub fn is_enforcing(root: &Root) -> bool {
    root.text(MODE).trim() == "1"
}

/// Read from files, since `semodule` takes a second and is not everywhere.
pub struct Policy {
    file_contexts: String,
    has_k3s_module: bool,
}

impl Policy {
    pub fn read(root: &Root) -> Self {
        let config = root.text("/etc/selinux/config");
        let name = config.lines().find_map(|line| line.trim().strip_prefix("SELINUXTYPE="));
        let name = name.map_or("targeted", |name| name.trim().trim_matches('"'));
        let has_k3s_module = ["/var/lib/selinux", "/etc/selinux"].iter().any(|store| {
            let priorities = fs::list(&root.at(format!("{store}/{name}/active/modules"))).unwrap_or_default();
            priorities.iter().any(|priority| priority.join("k3s").is_dir())
        });
        Self {
            file_contexts: root.text(format!("/etc/selinux/{name}/contexts/files/file_contexts")),
            has_k3s_module,
        }
    }

    pub fn is_readable(&self) -> bool {
        !self.file_contexts.is_empty()
    }

    pub fn knows_containers(&self) -> bool {
        self.file_contexts.contains(RUNTIME_TYPE)
    }

    pub fn knows_k3s(&self) -> bool {
        self.has_k3s_module || self.file_contexts.contains(":k3s_data_t:")
    }
}

/// For a program that was just put in place: it has the label of wherever it was written.
pub async fn restore_label(root: &Root, program: &Path) -> Result<()> {
    label(root, program, true).await
}

/// For one that has been there: a policy that came later, or a relabeling, may have made it wrong.
pub async fn verify_label(root: &Root, program: &Path) -> Result<()> {
    label(root, program, false).await
}

async fn label(root: &Root, program: &Path, new: bool) -> Result<()> {
    if !is_enabled(root) {
        return Ok(());
    }
    let labeled = Box::pin(make_runnable(root, program, new)).await;
    // Where nothing is enforced, a wrong label stops nothing.
    labeled.or_else(|error| if is_enforcing(root) { Err(error) } else { Ok(()) })
}

async fn make_runnable(root: &Root, program: &Path, new: bool) -> Result<()> {
    let is_runtime = program.ends_with("k3s") && Policy::read(root).knows_containers();
    let wanted = if is_runtime { RUNTIME_TYPE } else { PROGRAM_TYPE };
    let fits = |found: &str| found == wanted || (!is_runtime && found.ends_with("_exec_t"));
    if !new && fits(&type_of(root, program).await?) {
        return Ok(());
    }
    programs::relabel(root, program).await?;
    if fits(&type_of(root, program).await?) {
        return Ok(());
    }
    // The policy does not expect the program in this folder. A rule makes the label outlast a relabeling.
    if let Ok(semanage) = Command::find(root, "semanage") {
        let _ = semanage.args(["fcontext", "-a", "-t", wanted, &pattern(program)]).run().await;
    }
    Command::find(root, "chcon")?.args(["-t", wanted]).arg(program).run().await?;
    let found = type_of(root, program).await?;
    ensure!(fits(&found), "{} has the SELinux type {found}, and needs {wanted}", program.display());
    Ok(())
}

async fn type_of(root: &Root, program: &Path) -> Result<String> {
    let label = Command::find(root, "stat")?.args(["-c", "%C"]).arg(program).run().await?;
    Ok(label.trim().split(':').nth(2).unwrap_or("?").to_owned())
}

/// A regular expression for this path alone.
fn pattern(path: &Path) -> String {
    let escaped = |&byte: &u8| match byte {
        b'/' | b'-' | b'_' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(byte).to_string(),
        _ => format!("\\x{byte:02x}"),
    };
    path.as_os_str().as_encoded_bytes().iter().map(escaped).collect()
}
