//! `muster bake`, into small roots that are never booted. The lab and `tests/vm` boot real ones.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use muster_common::digest::Sha256;

use crate::support::coordinator::outcome;
use crate::support::*;

const AMD64: u8 = 62;
const ARM64: u8 = 183;
const TOKEN: &str = "var/lib/muster/baked/token";
const FILES: &str = "var/lib/muster/baked/files";
const MACHINE_ID: &str = "0123456789abcdef0123456789abcdef\n";
/// Where the tests put a root partition.
const OFFSET: u64 = 4 << 20;

fn program(machine: u8, name: &str) -> Vec<u8> {
    [&b"\x7fELF"[..], &[0; 14], &[machine, 0], name.as_bytes()].concat()
}

fn write(path: PathBuf, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

/// A coordinator with small agents, and in its folder `root`: Debian's layout, booted once.
async fn scene(machine: u8) -> Coordinator {
    let mut coordinator = Coordinator::stopped().await;
    write(coordinator.path("agents/muster-agent-amd64"), program(AMD64, "agent"));
    write(coordinator.path("agents/muster-agent-arm64"), program(ARM64, "agent"));
    coordinator.start(&["--agent-dir", "agents"]).await;
    coordinator.apply(&spec(POOLS)).await.unwrap();
    let root = coordinator.path("root");
    write(root.join("usr/lib/systemd/systemd"), program(machine, "systemd"));
    write(root.join("etc/machine-id"), MACHINE_ID);
    write(root.join("var/lib/dbus/machine-id"), MACHINE_ID);
    for file in ["usr/bin/ssh-keygen", "usr/sbin/sshd", "etc/ssh/sshd_config", "etc/ssh/ssh_host_rsa_key"] {
        write(root.join(file), "of the builder");
    }
    symlink("usr/sbin", root.join("sbin")).unwrap();
    // Long enough to need a block of its own in ext4.
    symlink(format!("/usr/{}lib/systemd/systemd", "./".repeat(30)), root.join("usr/sbin/init")).unwrap();
    coordinator
}

/// Every name below `folder`, with its mode and content.
fn snapshot(folder: &Path) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    let mut all = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let found = path.symlink_metadata().unwrap();
        if found.is_dir() {
            all.extend(snapshot(&path));
        }
        let content = if found.is_file() { fs::read(&path).unwrap() } else { Vec::new() };
        all.insert(path, (found.mode(), content));
    }
    all
}

fn mode(path: PathBuf) -> u32 {
    path.metadata().unwrap().mode() & 0o7777
}

fn shell(coordinator: &Coordinator, script: &str) -> String {
    let mut shell = Command::new("sh");
    shell.arg("-e").current_dir(coordinator.home.path()).env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
    let mut shell =
        shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    shell.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
    outcome(shell.wait_with_output().unwrap()).unwrap()
}

fn lacks(coordinator: &Coordinator, tool: &str) -> bool {
    let lacking = shell(coordinator, &format!("command -v {tool} || true")).is_empty();
    if lacking {
        eprintln!("skipped: {tool} is not installed");
    }
    lacking
}

async fn limited_token(coordinator: &Coordinator) -> (String, String) {
    let token = coordinator.run("token create demo/workers --uses 2").await.unwrap().trim().to_owned();
    (token.split('.').nth(1).unwrap().to_owned(), token)
}

#[tokio::test]
async fn a_root_gets_its_architectures_agent_and_a_token_that_works_and_loses_its_identity() {
    let coordinator = scene(ARM64).await;
    let root = coordinator.path("root");
    write(root.join("etc/dropbear/dropbear_rsa_host_key"), "");
    write(root.join("var/lib/muster/token"), "of an agent that was installed here");

    let output = coordinator.command(&["bake", "demo/workers", "--root", "root"]).output().await.unwrap();

    let token = fs::read_to_string(root.join(TOKEN)).unwrap();
    assert_eq!(token, coordinator.token("demo/workers").await);
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_says(&said, "baked root (arm64, systemd)");
    assert_says(&said, "all clones will share /etc/dropbear/dropbear_rsa_host_key");
    assert!(!said.contains(&token));
    let holds_token = |content: &[u8]| String::from_utf8_lossy(content).contains(&token);
    let holders = snapshot(&root).into_iter().filter(|(_, (_, content))| holds_token(content));
    assert_eq!(
        holders.map(|(path, (mode, _))| (path, mode)).collect::<Vec<_>>(),
        [(root.join(TOKEN), 0o100600)]
    );
    assert_eq!(fs::read(root.join("var/lib/muster/baked/muster-agent")).unwrap(), program(ARM64, "agent"));
    assert_eq!(fs::read(root.join("etc/machine-id")).unwrap(), b"");
    for gone in ["var/lib/dbus/machine-id", "etc/ssh/ssh_host_rsa_key", "var/lib/muster/token", FILES] {
        assert!(!root.join(gone).exists(), "{gone}");
    }
    let script = fs::read_to_string(root.join("var/lib/muster/baked/first-boot")).unwrap();
    assert_says(&script, &format!("install --url '{}' --ca-sha256 {} ", coordinator.url(), coordinator.ca()));
}

#[tokio::test]
async fn baking_again_replaces_the_token_and_the_files() {
    let coordinator = scene(AMD64).await;
    let root = coordinator.path("root");
    let baked =
        || -> Vec<_> { snapshot(&root.join(FILES)).into_values().map(|(_, content)| content).collect() };
    let failed = coordinator.run("bake demo/workers --root root --with-distro").await.unwrap_err();
    assert_says(&failed, &format!("muster artifact add k0s {K0S} FILE --arch amd64"));
    write(coordinator.path("k0s"), program(AMD64, "k0s"));
    coordinator.run(&format!("artifact add k0s {K0S} k0s --arch amd64")).await.unwrap();
    coordinator.run("bake demo/workers --root root --with-distro").await.unwrap();
    assert_eq!(baked(), [program(AMD64, "k0s")]);

    write(coordinator.path("all.tar"), "for all");
    write(coordinator.path("arm.tar"), "for arm");
    coordinator
        .apply(&spec(&format!("{POOLS}images: [all.tar, all.tar, {{source: arm.tar, arch: arm64}}]")))
        .await
        .unwrap();
    let (id, token) = limited_token(&coordinator).await;
    let again = format!("bake demo/workers --root root --with-images --token-id {id}");
    coordinator.run(&again).await.unwrap();
    assert_eq!(baked(), [b"for all"]);
    assert!(root.join(FILES).join(Sha256::of("for all").to_string()).exists());
    assert_eq!(fs::read_to_string(root.join(TOKEN)).unwrap(), token);

    let before = snapshot(&root);
    coordinator.run(&format!("token revoke {id}")).await.unwrap();
    assert_says(&coordinator.run(&again).await.unwrap_err(), "is revoked, so no clone could enroll");
    write(coordinator.path(&format!("data/artifacts/{}", Sha256::of("for all"))), "damaged");
    let failed = coordinator.run("bake demo/workers --root root --with-images").await.unwrap_err();
    assert_says(&failed, "the coordinator's file has the digest");
    assert_eq!(snapshot(&root), before);
}

#[tokio::test]
async fn no_link_leads_a_write_out_of_the_root() {
    let coordinator = scene(AMD64).await;
    let (root, outside) = (coordinator.path("root"), coordinator.path("outside"));
    write(outside.join("machine-id"), MACHINE_ID);
    write(outside.join("shared"), "mine");
    let before = snapshot(&outside);
    symlink(&outside, root.join("var/lib/muster")).unwrap();
    symlink("../../outside", root.join("etc/systemd")).unwrap();
    fs::remove_file(root.join("etc/machine-id")).unwrap();
    fs::hard_link(outside.join("machine-id"), root.join("etc/machine-id")).unwrap();
    fs::create_dir_all(root.join("outside/system")).unwrap();
    symlink(outside.join("shared"), root.join("outside/system/muster-first-boot.service")).unwrap();

    coordinator.run("bake demo/workers --root root").await.unwrap();

    assert_eq!(snapshot(&outside), before);
    assert_eq!(mode(root.join(outside.strip_prefix("/").unwrap()).join("baked/token")), 0o600);
    assert!(root.join("outside/system/muster-first-boot.service").symlink_metadata().unwrap().is_file());
}

#[tokio::test]
async fn what_must_not_be_cloned_or_cannot_run_the_agent_is_refused_and_left_alone() {
    let coordinator = scene(AMD64).await;
    for (change, options, complaint) in [
        ("mkdir var/lib/muster; : >var/lib/muster/identity.json", "", "it holds an enrolled node"),
        ("mkdir -p var/lib/k0s/etcd/member", "", "/var/lib/k0s/etcd/member is a cluster's k0s state"),
        ("mkdir -p var/lib/rancher/k3s/server; : >var/lib/rancher/k3s/server/token", "", "k3s state"),
        ("rm -r usr/lib", "", "neither systemd nor OpenRC"),
        ("rm -r etc", "", "it is no root file system"),
        ("rm -r var/lib", "", "mount that too"),
        (": >usr/lib/systemd/systemd", "", "give --arch"),
        (": >usr/lib/systemd/systemd", " --arch arm", "the coordinator has no agent for arm"),
        (":", " --arch arm64", "its programs are for amd64, and --arch says arm64"),
        ("ln -s muster var/lib/muster", "", "form a loop"),
        (": >etc/systemd", "", "/etc/systemd should be a folder"),
    ] {
        shell(&coordinator, &format!("rm -rf case; cp -a root case; cd case; {change}"));
        let before = snapshot(&coordinator.path("case"));
        let refusal = coordinator.run(&format!("bake demo/workers --root case{options}")).await.unwrap_err();
        assert_says(&refusal, complaint);
        assert_eq!(snapshot(&coordinator.path("case")), before, "{change}");
    }
}

#[tokio::test]
async fn a_disk_is_baked_whatever_its_partition_table_and_keeps_no_earlier_token() {
    let coordinator = scene(AMD64).await;
    if lacks(&coordinator, "sfdisk") {
        return;
    }
    let (first, (id, second)) = (coordinator.token("demo/workers").await, limited_token(&coordinator).await);
    for (table, offset) in [
        ("", 0),
        ("label: dos\n1M,1M,c\n4M,8M", OFFSET),
        ("label: dos\n1M,12M,5\n2M,512K\n4M,8M", OFFSET),
        ("label: gpt\n1M,1M,U\n4M,8M", OFFSET),
    ] {
        shell(
            &coordinator,
            &format!(
                "rm -f disk; truncate -s 14M disk; [ -z '{table}' ] || echo '{table}' | sfdisk -q --no-tell-kernel disk
                 mke2fs -qF -t ext4 -E offset={offset} -d root disk 8M; chmod 644 disk"
            ),
        );
        // Neither tool may read options out of its name.
        let name = "my:disk?offset=1";
        fs::rename(coordinator.path("disk"), coordinator.path(name)).unwrap();
        let before = fs::read(coordinator.path(name)).unwrap();
        coordinator.run(&format!("bake demo/workers --image {name}")).await.unwrap();
        coordinator.run(&format!("bake demo/workers --image {name} --token-id {id}")).await.unwrap();
        fs::rename(coordinator.path(name), coordinator.path("disk")).unwrap();

        let ask = |what: &str| shell(&coordinator, &format!("debugfs -R '{what}' 'disk?offset={offset}'"));
        assert_eq!(ask(&format!("cat /{TOKEN}")), second, "{table}");
        assert_says(&ask("ls -p /var/lib/muster/baked"), "/100600/0/0/token/");
        assert_says(&ask("ls -p /var/lib"), "/040700/0/0/muster/");
        assert_eq!(ask("cat /etc/machine-id"), "");
        assert_eq!(shell(&coordinator, &format!("grep -c {first} disk || true")), "0\n");
        let (after, (start, end)) =
            (fs::read(coordinator.path("disk")).unwrap(), (offset as usize, offset as usize + (8 << 20)));
        assert!(after[..start] == before[..start] && after[end..] == before[end..]);
        assert_eq!(mode(coordinator.path("disk")), 0o640);
    }
}

#[tokio::test]
async fn a_disk_that_cannot_be_baked_says_why_and_is_unharmed() {
    let coordinator = scene(AMD64).await;
    write(coordinator.path("large.tar"), vec![1; 8 << 20]);
    coordinator.apply(&spec(&format!("{POOLS}images: [large.tar]"))).await.unwrap();
    let make = "mke2fs -qF -t ext4 -d root case/disk 8M";
    let edit = |command: &str| format!("{make}; debugfs -w -R '{command}' case/disk");
    for (script, options, complaint) in [
        (make.to_owned(), " --with-images", "and this needs 10 MB; grow the image"),
        (make.to_owned(), " --partition 2", "it has no such partition; it holds ext4"),
        (format!("{make}; truncate -s 4M case/disk"), "", "cut short"),
        ("gzip <root/etc/machine-id >case/disk".to_owned(), "", "compressed with gzip; unpack it first"),
        (
            "printf XFSB >case/disk".to_owned(),
            "",
            "it holds XFS. For another file system, mount it and use --root",
        ),
        (edit("feature needs_recovery"), "", "in use, or was not shut down"),
        (edit("freei /etc/machine-id"), "", "repair it with e2fsck first"),
        (edit("symlink /var/lib/muster \"a\"\"b\""), "", "which debugfs cannot be given"),
        (
            format!("echo 'LABEL=v /var ext4' >root/etc/fstab; {make}"),
            "",
            "its /var is a file system of its own",
        ),
    ] {
        shell(&coordinator, &format!("rm -rf case; mkdir case; {script}"));
        let before = snapshot(&coordinator.path("case"));
        let refusal = coordinator.run(&format!("bake demo/workers --image case/disk{options}")).await;
        assert_says(&refusal.unwrap_err(), complaint);
        assert!(snapshot(&coordinator.path("case")) == before, "{script}");
    }
}

#[tokio::test]
async fn of_two_systems_only_the_chosen_one_is_baked() {
    let coordinator = scene(AMD64).await;
    if lacks(&coordinator, "sfdisk") {
        return;
    }
    let make = |offset: u32| format!("mke2fs -qF -t ext4 -E offset={offset} -d root disk 4M");
    let table = "truncate -s 9M disk; printf '1M,4M\n5M,4M\n' | sfdisk -q --no-tell-kernel disk";
    shell(&coordinator, &format!("{table}; {}; {}", make(1 << 20), make(5 << 20)));
    let before = fs::read(coordinator.path("disk")).unwrap();
    assert_says(
        &coordinator.run("bake demo/workers --image disk").await.unwrap_err(),
        "choose one with --partition",
    );
    coordinator.run("bake demo/workers --image disk --partition 2").await.unwrap();
    let after = fs::read(coordinator.path("disk")).unwrap();
    assert!(after[..5 << 20] == before[..5 << 20] && after != before);
}

#[tokio::test]
async fn a_qcow2_image_stays_one_and_openrc_gets_its_service() {
    let coordinator = scene(AMD64).await;
    if lacks(&coordinator, "qemu-img") {
        return;
    }
    let root = coordinator.path("root");
    fs::remove_file(root.join("usr/sbin/init")).unwrap();
    write(root.join("usr/sbin/init"), program(AMD64, "busybox"));
    write(root.join("usr/sbin/openrc-run"), "");
    shell(&coordinator, "mke2fs -qF -t ext4 -d root raw 8M; qemu-img convert -c -O qcow2 raw disk");

    assert_says(&coordinator.run("bake demo/workers --image disk").await.unwrap(), "(amd64, OpenRC)");

    let ask =
        |what| shell(&coordinator, &format!("qemu-img convert -f qcow2 disk raw; debugfs -R '{what}' raw"));
    assert!(ask("cat /etc/init.d/muster-first-boot").starts_with("#!/sbin/openrc-run\n"));
    assert_says(&ask("stat /etc/runlevels/default/muster-first-boot"), "\"/etc/init.d/muster-first-boot\"");
    assert_says(&shell(&coordinator, "qemu-img check --output=json disk"), "compressed-clusters");
    shell(&coordinator, "qemu-img snapshot -c mine disk");
    assert_says(&coordinator.run("bake demo/workers --image disk").await.unwrap_err(), "it has snapshots");
}
