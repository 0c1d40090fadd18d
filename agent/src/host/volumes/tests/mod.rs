//! Real `blkid` and `mkfs.ext4` work on image files. sysfs is made up, and `mount` only fills the table.

mod choosing;
mod formatting;
mod mounting;

use std::fs::File;
use std::os::unix::fs::symlink;

use muster_common::digest::Sha256;

use crate::halt::Halt;
use crate::host::Stage;
use crate::system::{Root, fs, programs};
use crate::testing::{Machine, Rig};

const MIB: u64 = 1 << 20;
const DATA: &str = "{device: /dev/sdb, mount: /data, format: ext4}";
const MOUNT: &str =
    r#"echo "1 1 0:99 / /${6#"$ROOT"} rw - $2 /${5#"$ROOT"} rw" >>"$ROOT/proc/self/mountinfo""#;

fn real(tool: &str) -> std::path::PathBuf {
    programs::find(&Root::new("/"), tool).expect("these tests need util-linux and e2fsprogs")
}

fn rig() -> Rig {
    let machine = Machine::booted();
    machine.program("blkid", &format!("exec {} \"$@\"", real("blkid").display()));
    symlink(real("mkfs.ext4"), machine.root.at("/usr/bin/mkfs.ext4")).unwrap();
    machine.program("mount", MOUNT);
    Rig::new(machine)
}

impl Rig {
    /// A blank device. `place` is such as `sda` or `sda/sda1`, and `facts` are its files in sysfs.
    fn disk(&self, place: &str, bytes: u64, facts: &[(&str, &str)]) -> File {
        let name = place.rsplit('/').next().unwrap();
        let sectors = (bytes / 512).to_string();
        let partition = place.contains('/').then_some(("partition", "1"));
        for (file, text) in facts.iter().copied().chain([("size", &*sectors)]).chain(partition) {
            self.machine.write(&format!("/sys/devices/{place}/{file}"), text);
        }
        self.link(&format!("/sys/class/block/{name}"), &format!("/sys/devices/{place}"));
        let node = fs::create_private(&self.machine.root.at(format!("/dev/{name}"))).unwrap();
        node.set_len(bytes).unwrap();
        node
    }

    fn link(&self, link: &str, target: &str) {
        let root = &self.machine.root;
        fs::ensure_link(&root.at(link), root.at(target).to_str().unwrap()).unwrap();
    }

    fn make_ext4(&self, device: &str, label: &str) {
        let mut mkfs = std::process::Command::new(real("mkfs.ext4"));
        assert!(mkfs.args(["-q", "-L", label]).arg(self.machine.root.at(device)).status().unwrap().success());
    }

    fn digest(&self, device: &str) -> Sha256 {
        Sha256::of(std::fs::read(self.machine.root.at(device)).unwrap())
    }

    fn unmount_all(&self) {
        self.machine.write("/proc/self/mountinfo", "");
    }

    /// The changes or the halt, as text.
    async fn volumes(&self, list: &str) -> String {
        told(self.apply(Stage::Volumes, &format!("volumes: [{list}]")).await)
    }

    async fn foreseen_volumes(&self, list: &str) -> String {
        told(self.dry_run(Stage::Volumes, &format!("volumes: [{list}]")).await)
    }
}

fn told(outcome: Result<Vec<String>, Halt>) -> String {
    match outcome {
        Ok(changes) => changes.join("; ").replace("volume ", ""),
        Err(Halt::Waiting { reason, .. }) => format!("waiting: {}", reason.cause),
        Err(Halt::Failed { reason, .. }) => format!("failed: {} | {}", reason.cause, reason.fix.unwrap()),
        Err(other) => panic!("{other:?}"),
    }
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in `{text}`");
}
