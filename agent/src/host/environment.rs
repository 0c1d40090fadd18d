//! The spec's `environment`, in the file that the distro's service reads when it starts.

use std::collections::BTreeMap;

use muster_common::secret::Secret;

use super::Job;
use super::setting_file::HEADER;
use crate::halt::Halt;
use crate::init::{ENVIRONMENT_FILE, environment_text};
use crate::system::{Root, fs};

pub async fn apply(job: &Job<'_>) -> Result<(), Halt> {
    Ok(job.keep_lines("environment", ENVIRONMENT_FILE, &lines(&job.host.environment), 0o600).await?)
}

/// The same outside a host's stages, for a member. Says whether the file changed.
pub fn write_environment(root: &Root, variables: &BTreeMap<String, Secret>) -> anyhow::Result<bool> {
    let path = root.at(ENVIRONMENT_FILE);
    if !variables.is_empty() {
        return fs::ensure(&path, format!("{HEADER}{}", lines(variables)).as_bytes(), 0o600);
    }
    let is_own = root.text(ENVIRONMENT_FILE).starts_with(HEADER);
    if is_own { fs::remove(&path).map(|()| true) } else { Ok(false) }
}

fn lines(variables: &BTreeMap<String, Secret>) -> String {
    environment_text(variables.iter().map(|(name, value)| (name.as_str(), value.expose())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::Stage::Environment;
    use crate::testing::{Machine, Rig};

    #[tokio::test]
    async fn is_private_shows_no_value_and_is_taken_back() {
        let rig = Rig::new(Machine::bare());
        let (section, written) =
            ("environment: {KEY: hunter2}", ["environment /etc/muster/environment: written"]);
        assert_eq!(rig.dry_run(Environment, section).await.unwrap(), written);
        assert!(!rig.machine.has("/etc/muster"));
        assert_eq!(rig.apply(Environment, section).await.unwrap(), written);
        assert!(rig.machine.root.text(ENVIRONMENT_FILE).ends_with("\nKEY=\"hunter2\"\n"));
        assert_eq!(rig.machine.mode(ENVIRONMENT_FILE), 0o600);
        assert!(rig.apply(Environment, section).await.unwrap().is_empty());

        rig.apply(Environment, "{}").await.unwrap();
        assert!(!rig.machine.has(ENVIRONMENT_FILE));
        rig.machine.write(ENVIRONMENT_FILE, "BY=hand\n");
        assert!(rig.apply(Environment, "{}").await.unwrap().is_empty());
    }
}
