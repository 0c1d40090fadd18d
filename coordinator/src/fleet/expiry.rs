//! What will lapse, and warnings about it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use muster_common::ids::{ClusterName, NodeName};
use muster_common::timestamp::Timestamp;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::admission::TokenState;
use super::{Coordinator, log_failure};
use crate::error::Result;
use crate::store::{Admission, Cluster, Event, EventKind, NODES_AT_ONCE, Token};

const ISSUER: &str = "issuer";
const DAY: Duration = Duration::from_secs(86_400);
const LOOK_EVERY: Duration = Duration::from_secs(60);
const AUTHORITY_NOTICE: Duration = DAY.saturating_mul(365);
/// Both a rolling restart and a kubelet's own rotation come earlier, so by then something is amiss.
const DISTRO_NOTICE: Duration = DAY.saturating_mul(30);
/// Or the last third of a shorter life.
const TOKEN_NOTICE: Duration = DAY.saturating_mul(14);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CertificateKind {
    CoordinatorCa,
    ClusterCa,
    Agent,
    /// The first to lapse of k3s's or k0s's own on a node.
    Distro,
}

impl CertificateKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::CoordinatorCa => "coordinator-ca",
            Self::ClusterCa => "cluster-ca",
            Self::Agent => "agent",
            Self::Distro => "distro",
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct CertificateStatus {
    pub kind: CertificateKind,
    pub cluster: Option<ClusterName>,
    /// Of the node or the CA.
    pub name: String,
    pub expires_at: Timestamp,
    /// What renews it, for a person.
    pub renewal: String,
}

impl CertificateStatus {
    fn warning(&self, now: Timestamp) -> Option<(String, Event)> {
        let Self { kind, cluster, name, expires_at, .. } = self;
        let (notice, subject, advice) = match kind {
            // Even an expired one is renewed.
            CertificateKind::Agent => return None,
            CertificateKind::CoordinatorCa if name == ISSUER => (
                AUTHORITY_NOTICE,
                "the coordinator's issuing CA".to_owned(),
                "run `muster coordinator rotate issuer`",
            ),
            CertificateKind::CoordinatorCa => (
                AUTHORITY_NOTICE,
                format!("the coordinator's CA `{name}`"),
                "nothing renews it, so move the clusters to a new coordinator",
            ),
            CertificateKind::ClusterCa => (
                AUTHORITY_NOTICE,
                format!("the cluster's CA `{name}`"),
                "nothing renews it, so move the workloads to a new cluster",
            ),
            CertificateKind::Distro => (
                DISTRO_NOTICE,
                "a certificate of the distro".to_owned(),
                "a restart renews it, so see that the node is on and that no rollout is paused",
            ),
        };
        if now + notice < *expires_at {
            return None;
        }
        let mut event = warning(&subject, *expires_at, advice);
        event.cluster.clone_from(cluster);
        event.node = name.parse::<NodeName>().ok().filter(|_| *kind == CertificateKind::Distro);
        let within = cluster.as_ref().map_or("", ClusterName::as_str);
        Some((format!("{}/{within}/{name}", kind.as_str()), event))
    }
}

fn end_of(certificate: &[u8]) -> anyhow::Result<Timestamp> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate)?;
    Ok(Timestamp::from_millis(parsed.validity().not_after.timestamp() * 1000))
}

fn warning(subject: &str, end: Timestamp, advice: &str) -> Event {
    Event::new(EventKind::ExpiryNear, format!("{subject} is valid only until {end}; {advice}"))
}

/// Also for one that lapsed while the coordinator was off.
fn token_warning(cluster: &Cluster, token: &Token, now: Timestamp) -> Option<(String, Event)> {
    let end = token.terms.expires_at?;
    let is_near = end <= now + TOKEN_NOTICE.min(end.since(token.created_at) / 3);
    let is_in_use = TokenState::of(token, token.created_at) == TokenState::Active;
    (is_near && is_in_use).then(|| {
        let pool = &token.terms.pool;
        let advice = format!(
            "after that its user-data admits no machine, so hand out that of `muster user-data {}/{pool}`",
            cluster.name()
        );
        let event = warning(&format!("token {} of pool {pool}", token.id), end, &advice);
        (format!("token/{}", token.id), event.in_cluster(cluster.name()))
    })
}

fn end_of_pem(pem: &[u8]) -> anyhow::Result<Timestamp> {
    end_of(&CertificateDer::from_pem_slice(pem)?)
}

impl Cluster {
    /// When the first of its CAs lapses.
    pub fn end_of_authorities(&self) -> anyhow::Result<Option<Timestamp>> {
        let ends = self.definition.secrets.authorities().map(|(_, pem)| end_of_pem(pem.as_bytes()));
        Ok(ends.collect::<anyhow::Result<Vec<_>>>()?.into_iter().min())
    }
}

impl Coordinator {
    /// When the first of its root and its issuer lapses.
    pub fn end_of_own_authority(&self) -> Result<Option<Timestamp>> {
        let chain = self.authority.certify_server(&[])?.cert;
        let ends = chain[1..].iter().map(|certificate| end_of(certificate));
        Ok(ends.collect::<anyhow::Result<Vec<_>>>()?.into_iter().min())
    }

    /// The first to lapse comes first.
    pub async fn certificate_statuses(&self, only: Option<&str>) -> Result<Vec<CertificateStatus>> {
        let mut statuses = Vec::new();
        let mut add = |kind, cluster: Option<&Cluster>, name: &str, expires_at, renewal: &str| {
            let (cluster, name) = (cluster.map(|cluster| cluster.name().clone()), name.to_owned());
            statuses.push(CertificateStatus { kind, cluster, name, expires_at, renewal: renewal.to_owned() });
        };
        if only.is_none() {
            let chain = self.authority.certify_server(&[])?.cert;
            let own = [(ISSUER, "muster coordinator rotate issuer"), ("root", "never")];
            for ((name, renewal), certificate) in own.into_iter().zip(&chain[1..]) {
                add(CertificateKind::CoordinatorCa, None, name, end_of(certificate)?, renewal);
            }
        }
        for cluster in self.clusters_matching(only).await? {
            for (name, pem) in cluster.definition.secrets.authorities() {
                add(CertificateKind::ClusterCa, Some(&cluster), name, end_of_pem(pem.as_bytes())?, "never");
            }
            let ids = self.store().read().await?.node_ids(cluster.id()).await?;
            for ids in ids.chunks(NODES_AT_ONCE) {
                let nodes = self.store().read().await?.nodes_with_due(ids).await?;
                for (node, _) in nodes {
                    let Admission::Admitted { certificate_expires } = node.admission else { continue };
                    let (cluster, name) = (Some(&cluster), node.name.as_str());
                    let automatic = if node.offline { "when the node is back" } else { "automatic" };
                    add(CertificateKind::Agent, cluster, name, certificate_expires, automatic);
                    if let Some(own) = node.report.as_ref().and_then(|report| report.standing.certificates) {
                        let renewal =
                            if own.renewal_due && !node.offline { "a restart is due" } else { automatic };
                        add(CertificateKind::Distro, cluster, name, own.expire, renewal);
                    }
                }
            }
        }
        statuses.sort_by(|one, other| (one.expires_at, &one.name).cmp(&(other.expires_at, &other.name)));
        Ok(statuses)
    }

    pub(super) async fn watch_expiries(self: Arc<Self>) {
        loop {
            self.wakeups.give_way().await;
            let began = Instant::now();
            if self.peers.leads() {
                log_failure("look for what will expire", self.warn_of_expiries().await);
            }
            // A large fleet is read less often, so that this never takes more than a thousandth of the time.
            tokio::time::sleep((began.elapsed() * 1000).clamp(LOOK_EVERY, DAY / 24)).await;
        }
    }

    /// Once for each thing, until it has been renewed.
    async fn warn_of_expiries(&self) -> Result<()> {
        let now = Timestamp::now();
        let certificates = self.certificate_statuses(None).await?;
        let mut warnings: Vec<_> = certificates.iter().filter_map(|status| status.warning(now)).collect();
        for cluster in self.clusters_matching(None).await? {
            let tokens = self.store().read().await?.tokens(cluster.id()).await?;
            warnings.extend(tokens.iter().filter_map(|token| token_warning(&cluster, token, now)));
        }
        let near: BTreeSet<String> = warnings.iter().map(|(subject, _)| subject.clone()).collect();
        let warned = self.store().read().await?.expiries_warned_of().await?;
        if warned == near {
            return Ok(());
        }
        let news: Vec<_> = warnings
            .into_iter()
            .filter(|(subject, _)| !warned.contains(subject))
            .map(|(_, event)| event)
            .collect();
        let mut session = self.store().write().await?;
        session.set_expiries_warned_of(&near).await?;
        self.commit_with(session, &news).await
    }
}
