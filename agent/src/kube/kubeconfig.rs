//! The credentials that a distro leaves on disk.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use muster_common::distro::{Distro, Role};
use muster_common::endpoint::Endpoint;
use serde::Deserialize;

use crate::system::{Root, fs};

/// It has no `Debug`, since it holds a key.
pub struct Access {
    pub server: Endpoint,
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

/// Both distros write one cluster and one user.
#[derive(Deserialize)]
struct Kubeconfig {
    clusters: Vec<NamedCluster>,
    users: Vec<NamedUser>,
}

#[derive(Deserialize)]
struct NamedCluster {
    cluster: Cluster,
}

#[derive(Deserialize)]
struct Cluster {
    server: Endpoint,
}

#[derive(Deserialize)]
struct NamedUser {
    user: User,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct User {
    client_certificate: Option<String>,
    client_certificate_data: Option<String>,
    client_key: Option<String>,
    client_key_data: Option<String>,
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
    // The parser's own message would quote the key.
    let config: Kubeconfig =
        serde_saphyr::from_str(&root.text(path)).map_err(|_| anyhow!("it is no kubeconfig"))?;
    let (cluster, user) =
        config.clusters.first().zip(config.users.first()).context("it names no server or user")?;
    let pem = |inline: &Option<String>, file: &Option<String>| match (inline, file) {
        (Some(inline), _) => STANDARD.decode(inline).map_err(|_| anyhow!("it holds invalid base64")),
        (_, Some(file)) => {
            fs::read(&root.at(fs::parent(path).join(file)))?.with_context(|| format!("{file} is missing"))
        }
        _ => Err(anyhow!("it holds no client certificate")),
    };
    Ok(Access {
        server: cluster.cluster.server.clone(),
        certificate: pem(&user.user.client_certificate_data, &user.user.client_certificate)?,
        key: pem(&user.user.client_key_data, &user.user.client_key)?,
    })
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
