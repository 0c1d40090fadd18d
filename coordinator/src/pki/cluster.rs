//! A cluster's CAs and join secrets, which exist before any of its nodes.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use muster_common::distro::{Distro, Role};
use muster_common::endpoint::Endpoint;
use muster_common::ids::ClusterName;
use muster_common::secret::Secret;
use muster_common::timestamp::Timestamp;
use muster_common::wire::{ControllerCredentials, Credentials};
use muster_common::{random_bytes, random_text};
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair, PublicKeyData};
use serde::{Deserialize, Serialize};

use super::{Pair, YEAR, leaf_params};

const CA_LIFETIME: Duration = YEAR.saturating_mul(20);

/// Where a distro keeps its CAs, without `.crt` or `.key`.
struct Layout {
    server: &'static str,
    client: &'static str,
    /// With their common names. k0s renews a leaf only if its issuer has one of these three.
    authorities: &'static [(&'static str, &'static str)],
}

fn layout(distro: Distro) -> Layout {
    match distro {
        Distro::K0s => Layout {
            server: "ca",
            client: "ca",
            authorities: &[
                ("ca", "kubernetes-ca"),
                ("etcd/ca", "etcd-ca"),
                ("front-proxy-ca", "kubernetes-front-proxy-ca"),
            ],
        },
        Distro::K3s => Layout {
            server: "server-ca",
            client: "client-ca",
            authorities: &[
                ("server-ca", "k3s-server-ca"),
                ("client-ca", "k3s-client-ca"),
                ("request-header-ca", "k3s-request-header-ca"),
                ("etcd/server-ca", "etcd-server-ca"),
                ("etcd/peer-ca", "etcd-peer-ca"),
            ],
        },
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterSecrets {
    distro: Distro,
    worker_token: Secret,
    controller_token: Secret,
    /// PEM files by their path below the distro's PKI folder.
    pki: BTreeMap<String, Secret>,
}

impl ClusterSecrets {
    pub fn generate(distro: Distro) -> Result<Self> {
        let mut pki = BTreeMap::new();
        for (stem, name) in layout(distro).authorities {
            let pair = Pair::new_ca(name, CA_LIFETIME, None)?;
            pki.insert(format!("{stem}.crt"), Secret::new(pair.certificate));
            pki.insert(format!("{stem}.key"), pair.key);
        }
        // Founding together needs one service account key on all. k3s's founder makes and shares its own.
        if distro == Distro::K0s {
            let key = KeyPair::generate()?;
            pki.insert("sa.pub".to_owned(), Secret::new(key.public_key_pem()));
            pki.insert("sa.key".to_owned(), Secret::new(key.serialize_pem()));
        }
        let token = || match distro {
            Distro::K0s => Secret::new(format!("{}.{}", random_text(6), random_text(16))),
            Distro::K3s => Secret::new(hex::encode(random_bytes::<32>())),
        };
        Ok(Self { distro, worker_token: token(), controller_token: token(), pki })
    }

    /// The one place that decides which secrets a role receives.
    pub fn for_role(&self, role: Role) -> Result<Credentials> {
        let controller =
            || ControllerCredentials { token: self.controller_token.clone(), pki: self.pki.clone() };
        Ok(Credentials {
            server_ca: self.server_ca()?,
            worker_token: self.worker_token.clone(),
            controller: role.is_controller().then(controller),
        })
    }

    /// PEM.
    pub fn server_ca(&self) -> Result<String> {
        Ok(self.pair(layout(self.distro).server)?.certificate)
    }

    /// Each CA's name, and its certificate in PEM.
    pub fn authorities(&self) -> impl Iterator<Item = (&str, &str)> {
        self.pki.iter().filter_map(|(path, pem)| Some((path.strip_suffix(".crt")?, pem.expose())))
    }

    /// A new certificate, which Kubernetes cannot revoke, and its key.
    pub fn administrator(&self, lifetime: Duration) -> Result<(String, Secret)> {
        let params = administrator_params(Timestamp::now(), lifetime);
        let Pair { certificate, key } =
            Pair::new(&params, Some(&self.pair(layout(self.distro).client)?), super::P384)?;
        Ok((certificate, key))
    }

    /// The same, with what `mark` makes of its public key and its expiry as its organizational unit.
    pub fn marked_administrator(
        &self,
        lifetime: Duration,
        mark: impl FnOnce(&[u8], Timestamp) -> String,
    ) -> Result<(String, Secret)> {
        let (key, now) = (KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384)?, Timestamp::now());
        let mut params = administrator_params(now, lifetime);
        let mark = mark(&key.subject_public_key_info(), now + lifetime);
        params.distinguished_name.push(DnType::OrganizationalUnitName, mark);
        let certificate = params.signed_by(&key, &self.pair(layout(self.distro).client)?.issuer()?)?;
        Ok((certificate.pem(), Secret::new(key.serialize_pem())))
    }

    pub fn kubeconfig(&self, cluster: &ClusterName, server: &Endpoint, lifetime: Duration) -> Result<Secret> {
        let (certificate, key) = self.administrator(lifetime)?;
        Ok(Secret::new(format!(
            include_str!("kubeconfig.yaml"),
            cluster = cluster,
            server = server,
            ca = STANDARD.encode(self.server_ca()?),
            certificate = STANDARD.encode(certificate),
            key = STANDARD.encode(key.expose()),
        )))
    }

    fn pair(&self, stem: &str) -> Result<Pair> {
        let file = |ending| {
            self.pki
                .get(&format!("{stem}.{ending}"))
                .with_context(|| format!("{stem}.{ending} is not stored"))
        };
        Ok(Pair { certificate: file("crt")?.expose().to_owned(), key: file("key")?.clone() })
    }
}

fn administrator_params(now: Timestamp, lifetime: Duration) -> CertificateParams {
    let mut params = leaf_params("muster-admin", ExtendedKeyUsagePurpose::ClientAuth, now, lifetime);
    params.distinguished_name.push(DnType::OrganizationName, "system:masters");
    params
}
