//! Rebooting for a change that needs it, at most once.

use std::collections::BTreeMap;

use anyhow::Result;
use muster_common::wire::Reason;

use super::Job;
use crate::halt::{Halt, RARELY};
use crate::init::Init;
use crate::system::Command;

/// For each purpose, the boot in which a reboot was asked for.
const REBOOTS: &str = "reboots.json";

type Asked = BTreeMap<String, String>;

impl Job<'_> {
    /// For a change that is staged and not yet in effect. `purpose` completes "a reboot is needed to".
    pub async fn reboot_once(&self, purpose: &str) -> Halt {
        self.try_reboot(purpose).await.unwrap_or_else(Halt::from)
    }

    /// The change is in effect, so that a later one for the same purpose may reboot again.
    pub fn reboot_has_helped(&self, purpose: &str) -> Result<()> {
        let mut asked: Asked = self.store.load(REBOOTS)?.unwrap_or_default();
        if asked.remove(purpose).is_some() && !self.dry_run {
            self.store.save(REBOOTS, &asked)?;
        }
        Ok(())
    }

    async fn try_reboot(&self, purpose: &str) -> Result<Halt> {
        let boot = self.root.text("/proc/sys/kernel/random/boot_id").trim().to_owned();
        let mut asked: Asked = self.store.load(REBOOTS)?.unwrap_or_default();
        if asked.get(purpose).is_some_and(|earlier| *earlier != boot) {
            let cause = format!("the machine was rebooted to {purpose}, and that did not help");
            return Ok(Halt::failed(
                cause,
                "find out why and reboot it by hand; the agent does not do so again",
            ));
        }
        // Without a boot id, a second reboot could not be told from the first.
        if !self.surroundings.may_reboot() || boot.is_empty() {
            let reason = Reason::new(format!("a reboot is needed to {purpose}"));
            return Ok(Halt::until_told(reason.with_fix("reboot the machine when it suits you")));
        }
        asked.insert(purpose.to_owned(), boot);
        self.store.save(REBOOTS, &asked)?;
        match Init::detect(self.root) {
            Some(Init::Systemd) => Command::find(self.root, "systemctl")?.args(["--no-block", "reboot"]),
            _ => Command::find(self.root, "reboot")?,
        }
        .run()
        .await?;
        Ok(Halt::Waiting { reason: Reason::new(format!("rebooting to {purpose}")), recheck: Some(RARELY) })
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{Machine, Rig, cause};

    #[tokio::test]
    async fn reboots_once_for_a_purpose_until_that_has_helped() {
        let rig = Rig::new(Machine::booted());
        let host = Default::default();
        let job = rig.job(&host);
        let in_boot = async |id: &str| {
            rig.machine.write("/proc/sys/kernel/random/boot_id", id);
            (cause(&job.reboot_once("test").await), rig.machine.calls("systemctl --no-block reboot").len())
        };
        assert_eq!(in_boot("a").await, ("rebooting to test".to_owned(), 1));
        assert_eq!(in_boot("b").await, ("the machine was rebooted to test, and that did not help".into(), 1));
        job.reboot_has_helped("test").unwrap();
        rig.may_reboot.set(false);
        assert_eq!(in_boot("b").await, ("a reboot is needed to test".to_owned(), 1));
        rig.may_reboot.set(true);
        assert_eq!(in_boot("b").await.1, 2);
    }
}
