//! The files that tell each distro's containerd about mirrors, logins and CAs.

use std::collections::BTreeMap;

use muster_common::wire::Registry;
use serde_json::{Map, Value, json};

use super::plan::section;
use super::{Plan, PlannedFile};

const K3S_FILE: &str = "/etc/rancher/k3s/registries.yaml";
const K3S_FOLDER: &str = "/etc/rancher/k3s/muster-registries";
const K0S_DROP_IN: &str = "/etc/k0s/containerd.d/muster-registries.toml";
const K0S_FOLDER: &str = "/etc/k0s/containerd.d/muster-registries";
/// k0s merges the drop-ins into this file, logins included, and leaves it open to every user.
pub const K0S_MERGED_CONFIG: &str = "/run/k0s/containerd-cri.toml";
/// From this Kubernetes minor, k0s has containerd 2 and refuses a drop-in of the older form.
const K0S_CONTAINERD_2: u32 = 36;

type Registries = BTreeMap<String, Registry>;

pub fn plan_for_k3s(registries: &Registries, plan: &mut Plan) {
    plan.swept.extend([K3S_FILE, K3S_FOLDER]);
    if registries.is_empty() {
        return;
    }
    let (mut mirrors, mut configs) = (Map::new(), Map::new());
    for (name, registry) in registries {
        // Even with no URL, since k3s's embedded registry shares only what is listed here.
        let urls: Vec<_> = registry.mirrors.iter().map(|mirror| &*mirror.url).collect();
        mirrors.insert(name.clone(), json!({"endpoint": urls}));
        let mut config = Map::new();
        if let Some(login) = &registry.login {
            config.insert("auth".into(), json!({"username": login.username, "password": login.password}));
        }
        if let Some(pem) = &registry.ca {
            let path = ca_path(K3S_FOLDER, name);
            section(&mut config, "tls").insert("ca_file".into(), path.clone().into());
            plan.files.push(PlannedFile::marked(path, pem));
        }
        if registry.insecure {
            section(&mut config, "tls").insert("insecure_skip_verify".into(), true.into());
        }
        for host in [name, contacted_as(name)].into_iter().filter(|_| !config.is_empty()) {
            configs.insert(host.to_owned(), config.clone().into());
        }
    }
    let document = json!({"mirrors": mirrors, "configs": configs});
    plan.files.push(PlannedFile::marked(K3S_FILE, &format!("{document:#}\n")));
}

pub fn plan_for_k0s(registries: &Registries, minor: u32, plan: &mut Plan) {
    plan.swept.extend([K0S_DROP_IN, K0S_FOLDER]);
    if registries.is_empty() {
        return;
    }
    let (version, plugin) = match minor {
        K0S_CONTAINERD_2.. => (3, "io.containerd.cri.v1.images"),
        _ => (2, "io.containerd.grpc.v1.cri"),
    };
    let table = format!("plugins.\"{plugin}\".registry");
    let mut drop_in = format!("version = {version}\n[{table}]\nconfig_path = \"{K0S_FOLDER}\"\n");
    for (name, registry) in registries {
        // An entry that only holds a login must not shadow the mirrors of "*".
        let any = registries.get(Registry::ANY).filter(|_| registry.mirrors.is_empty());
        let hosts = hosts_file(registries, name, any.unwrap_or(registry));
        let folder = if name == Registry::ANY { "_default" } else { name };
        plan.files.push(PlannedFile::marked(format!("{K0S_FOLDER}/{folder}/hosts.toml"), &hosts));
        plan.files.extend(registry.ca.iter().map(|pem| PlannedFile::marked(ca_path(K0S_FOLDER, name), pem)));
        if let Some(login) = &registry.login {
            let (username, password) = (quoted(&login.username), quoted(login.password.expose()));
            let host = quoted(contacted_as(name));
            drop_in +=
                &format!("[{table}.configs.{host}.auth]\nusername = {username}\npassword = {password}\n");
        }
    }
    plan.files.push(PlannedFile::marked(K0S_DROP_IN, &drop_in));
}

fn hosts_file(registries: &Registries, name: &str, mirrored: &Registry) -> String {
    let trust = |host: &str| {
        let Some(entry) = registries.get(host) else { return String::new() };
        let ca = entry.ca.as_ref().map(|_| format!("ca = {}\n", quoted(&ca_path(K0S_FOLDER, host))));
        ca.unwrap_or_default() + if entry.insecure { "skip_verify = true\n" } else { "" }
    };
    // containerd 1.7 discards a file that has no such table.
    let mut text = trust(name) + "[host]\n";
    for (index, mirror) in mirrored.mirrors.iter().enumerate() {
        if mirrored.mirrors[..index].contains(mirror) {
            continue;
        }
        text += &format!("[host.{}]\ncapabilities = [\"pull\", \"resolve\"]\n", quoted(&mirror.url));
        if mirror.url.matches('/').count() > 2 {
            text += "override_path = true\n";
        }
        text += &trust(&mirror.host);
    }
    text
}

/// containerd looks a login up by the host that it connects to.
fn contacted_as(name: &str) -> &str {
    if name == "docker.io" { "registry-1.docker.io" } else { name }
}

fn ca_path(folder: &str, name: &str) -> String {
    format!("{folder}/{name}/ca.pem")
}

/// A JSON string without control characters is a TOML string too.
fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Machine;

    fn registries() -> Registries {
        let mirror = json!({"url": "https://m.test:5000/v2/hub", "host": "m.test:5000"});
        let login = json!({"username": "me", "password": "a\"b\\c # d"});
        let all = json!({"docker.io": {"mirrors": [mirror], "login": login}, "m.test:5000": {"ca": "PEM\n", "insecure": true}});
        serde_json::from_value(all).unwrap()
    }

    fn written(machine: &Machine, path: &str) -> String {
        machine.root.text(path).split_once('\n').unwrap().1.to_owned()
    }

    #[test]
    fn k0s_gets_the_drop_in_that_its_containerd_takes() {
        for (minor, start) in [
            (35, "version = 2\n[plugins.\"io.containerd.grpc.v1.cri\".registry]"),
            (36, "version = 3\n[plugins.\"io.containerd.cri.v1.images\".registry]"),
        ] {
            let (machine, mut plan) = (Machine::bare(), Plan::default());
            plan_for_k0s(&registries(), minor, &mut plan);
            plan.write(&machine.root).unwrap();
            let drop_in = written(&machine, K0S_DROP_IN);
            let login = "\"registry-1.docker.io\".auth]\nusername = \"me\"\npassword = \"a\\\"b\\\\c # d\"\n";
            assert!(drop_in.starts_with(start) && drop_in.ends_with(login), "{drop_in}");
            assert_eq!(
                written(&machine, &format!("{K0S_FOLDER}/docker.io/hosts.toml")),
                format!(
                    "[host]\n[host.\"https://m.test:5000/v2/hub\"]\ncapabilities = [\"pull\", \"resolve\"]\n\
                     override_path = true\nca = \"{K0S_FOLDER}/m.test:5000/ca.pem\"\nskip_verify = true\n"
                )
            );
            assert!(plan.files.iter().all(|file| file.mode == 0o600));
        }
    }

    #[test]
    fn k3s_gets_one_file_which_goes_when_the_registries_do_unless_it_is_the_users() {
        let machine = Machine::bare();
        let write = |registries: &Registries| {
            let mut plan = Plan::default();
            plan_for_k3s(registries, &mut plan);
            plan.write(&machine.root).unwrap();
        };
        write(&registries());
        let file: Value = serde_json::from_str(&written(&machine, K3S_FILE)).unwrap();
        let ca = ca_path(K3S_FOLDER, "m.test:5000");
        assert_eq!(file["mirrors"]["docker.io"], json!({"endpoint": ["https://m.test:5000/v2/hub"]}));
        assert_eq!(file["configs"]["registry-1.docker.io"]["auth"]["password"], "a\"b\\c # d");
        assert_eq!(
            file["configs"]["m.test:5000"],
            json!({"tls": {"ca_file": ca, "insecure_skip_verify": true}})
        );
        assert_eq!(written(&machine, &ca), "PEM\n");

        write(&Registries::new());
        assert!(!machine.has(K3S_FILE) && !machine.has(&ca));
        machine.write(K3S_FILE, "mirrors: {}");
        write(&Registries::new());
        assert!(machine.has(K3S_FILE));
    }
}
