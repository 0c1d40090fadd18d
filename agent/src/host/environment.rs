//! The spec's `environment`, in the file that the distro's service reads when it starts.

use super::Job;
use crate::halt::Halt;
use crate::init::{ENVIRONMENT_FILE, environment_text};

pub async fn apply(job: &Job<'_>) -> Result<(), Halt> {
    let variables = job.host.environment.iter().map(|(name, value)| (name.as_str(), value.expose()));
    Ok(job.keep_lines("environment", ENVIRONMENT_FILE, &environment_text(variables), 0o600).await?)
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
