//! The credentials that a distro leaves on disk.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use muster_common::distro::{Distro, Role};
use muster_common::endpoint::Endpoint;
use muster_common::spec::yaml_as_json;

use crate::system::{Root, fs};

/// It has no `Debug`, since it holds a key.
pub struct Access {
    pub server: Endpoint,
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

/// An administrator's on a controller, the kubelet's on a worker. Read anew each time: they rotate.
pub fn access(root: &Root, distro: Distro, role: Role) -> Result<Access> {
    let paths: &[&str] = match (distro, role) {
        (Distro::K0s, Role::Worker) => &["/run/k0s/nllb/kubeconfig.yaml", "/var/lib/k0s/kubelet.conf"],
        (Distro::K0s, _) => &["/var/lib/k0s/pki/admin.conf"],
        (Distro::K3s, Role::Worker) => &["/var/lib/rancher/k3s/agent/kubelet.kubeconfig"],
        (Distro::K3s, _) => {
            &["/var/lib/rancher/k3s/server/cred/admin.kubeconfig", "/etc/rancher/k3s/k3s.yaml"]
        }
    };
    let path = paths.iter().find(|path| root.at(path).exists());
    let path = path.with_context(|| format!("{distro} has not written its kubeconfig yet"))?;
    read(root, Path::new(path)).with_context(|| format!("cannot use {path}"))
}

fn read(root: &Root, path: &Path) -> Result<Access> {
    let config = yaml_as_json(root.text(path).as_bytes()).context("it is no kubeconfig")?;
    // Both distros write one cluster and one user.
    let server = config["clusters"][0]["cluster"]["server"].as_str().context("it names no server")?;
    let user = &config["users"][0]["user"];
    let pem = |name: &str| match (user[format!("{name}-data")].as_str(), user[name].as_str()) {
        (Some(inline), _) => STANDARD.decode(inline).map_err(|_| anyhow!("it holds invalid base64")),
        (_, Some(file)) => {
            fs::read(&root.at(fs::parent(path).join(file)))?.with_context(|| format!("{file} is missing"))
        }
        _ => Err(anyhow!("it holds no client certificate")),
    };
    Ok(Access { server: server.parse()?, certificate: pem("client-certificate")?, key: pem("client-key")? })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Machine;

    #[test]
    fn reads_credentials_inline_and_by_path() {
        let machine = Machine::bare();
        machine.write("/var/lib/k0s/kubelet/key.pem", "key");
        machine.write(
            "/var/lib/k0s/kubelet.conf",
            "clusters:\n- cluster:\n    server: https://[::1]:7443\n  name: a\npreferences: {}\nusers:\n- name: b\n  \
             user:\n    client-certificate-data: Y2VydA==\n    client-key: kubelet/key.pem\n",
        );
        let Access { server, certificate, key } = access(&machine.root, Distro::K0s, Role::Worker).unwrap();
        assert_eq!(
            (server.to_string(), certificate, key),
            ("[::1]:7443".into(), b"cert".into(), b"key".into())
        );
    }
}
