//! The distro's own certificates on this machine: when they lapse, and what would renew them.

mod der;

use std::time::{Duration, Instant};

use der::Validity;
use muster_common::distro::{Distro, Role};
use muster_common::timestamp::Timestamp;
use muster_common::wire::Certificates;

use crate::agent::Agent;
use crate::distro::Layout;
use crate::init::Service;
use crate::net::parse_certificates;
use crate::state::Life;
use crate::system::Root;

const DAY: Duration = Duration::from_secs(86_400);
/// k3s renews within 90 days of the end, and k0s at every start.
const RENEWAL_WINDOW: Duration = DAY.saturating_mul(60);
const LOOK_EVERY: Duration = Duration::from_millis(if cfg!(test) { 50 } else { 20_000 });

/// The kubelet rotates it while it runs, but k0s never asks for another once it has expired.
const K0S_KUBELET: &str = "kubelet/pki/kubelet-client-current.pem";
/// A worker presents it when it asks for another, and its server may refuse that.
const K3S_KUBELET: &str = "agent/client-kubelet.crt";

/// Below the data folder. By name, since certificates that no start renews lie beside them.
fn renewed_at_start(distro: Distro) -> &'static [&'static str] {
    match distro {
        Distro::K0s => &[
            "pki/admin.crt",
            "pki/apiserver-etcd-client.crt",
            "pki/apiserver-kubelet-client.crt",
            "pki/ccm.crt",
            "pki/etcd/peer.crt",
            "pki/etcd/server.crt",
            "pki/front-proxy-client.crt",
            "pki/k0s-api.crt",
            "pki/konnectivity.crt",
            "pki/scheduler.crt",
            "pki/server.crt",
        ],
        Distro::K3s => &[
            "agent/client-k3s-controller.crt",
            "agent/client-kube-proxy.crt",
            K3S_KUBELET,
            "agent/serving-kubelet.crt",
            "server/tls/client-admin.crt",
            "server/tls/client-auth-proxy.crt",
            "server/tls/client-controller.crt",
            "server/tls/client-k3s-cloud-controller.crt",
            "server/tls/client-kube-apiserver.crt",
            "server/tls/client-scheduler.crt",
            "server/tls/client-supervisor.crt",
            "server/tls/etcd/client.crt",
            "server/tls/etcd/peer-server-client.crt",
            "server/tls/etcd/server-client.crt",
            "server/tls/serving-kube-apiserver.crt",
        ],
    }
}

pub async fn watch(agent: &Agent) {
    // A restart shows in the report, and must not leave a renewal due that it has brought about.
    let (mut reports, mut inbox) = (agent.board.report.subscribe(), agent.inbox.subscribe());
    let mut lapse_noted: Option<Instant> = None;
    loop {
        let life = agent.record().life.filter(|life| life.launched.is_some() && !life.ending);
        let (mut certificates, now) = (None, Timestamp::now());
        if let Some(life) = &life {
            let found = Found::read(&agent.root, life.distro, life.role);
            let renewal_due = found.renewal_is_due(now, async || started_at(&agent.root, life).await).await;
            certificates = found.first_end().map(|expire| Certificates { expire, renewal_due });

            // A fresh word has passed a check of this machine's clock. If new credentials did not
            // help, more would not either.
            let trusted = inbox.borrow().is_confirmed();
            if found.kubelet.is_some_and(|kubelet| kubelet.until < now)
                && trusted
                && lapse_noted.is_none_or(|noted| noted.elapsed() > DAY)
            {
                lapse_noted = Some(Instant::now());
                agent.board.log("the kubelet's certificate has expired, so it will ask for a new one");
                agent.credentials_lapsed.set(true);
                agent.recheck.notify_one();
            }
        }
        agent.board.post(|posts| posts.standing.certificates = certificates);
        tokio::select! {
            _ = reports.changed() => {}
            _ = inbox.changed() => {}
            () = tokio::time::sleep(LOOK_EVERY) => {}
        }
    }
}

async fn started_at(root: &Root, life: &Life) -> Option<Timestamp> {
    let service = Service::new(root, Layout::of(life.distro).service(life.role)).ok()?;
    Some(service.main_process().await?.started_at())
}

struct Found {
    renewed_at_start: Vec<Validity>,
    /// Only where the distro may not get over its end.
    kubelet: Option<Validity>,
}

impl Found {
    fn read(root: &Root, distro: Distro, role: Role) -> Self {
        let leaf = |path: &str| {
            let pem = root.text(Layout::of(distro).in_data(path));
            der::validity(parse_certificates(pem.as_bytes()).ok()?.first()?)
        };
        Self {
            renewed_at_start: renewed_at_start(distro).iter().filter_map(|path| leaf(path)).collect(),
            kubelet: match distro {
                Distro::K0s => leaf(K0S_KUBELET),
                Distro::K3s => leaf(K3S_KUBELET).filter(|_| role == Role::Worker),
            },
        }
    }

    fn first_end(&self) -> Option<Timestamp> {
        self.renewed_at_start.iter().chain(&self.kubelet).map(|validity| validity.until).min()
    }

    /// A start within a certificate's window has had its chance, so no restart is asked for twice.
    async fn renewal_is_due(&self, now: Timestamp, started: impl AsyncFnOnce() -> Option<Timestamp>) -> bool {
        let opening = |&Validity { from, until }: &Validity| {
            let lifetime = until.since(from);
            from + (lifetime - RENEWAL_WINDOW.min(lifetime / 3))
        };
        match self.renewed_at_start.iter().map(opening).filter(|opening| *opening <= now).max() {
            Some(opening) => started().await.is_some_and(|started| started < opening),
            None => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, KeyPair};

    use super::*;
    use crate::testing::Machine;

    fn day(number: u32) -> Timestamp {
        Timestamp::from_millis(0) + DAY * (20_000 + number)
    }

    fn found(distro: Distro, files: &[(&str, u32)]) -> Found {
        let machine = Machine::bare();
        for (path, last_day) in files {
            let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
            (params.not_before, params.not_after) = (day(0).to_date_time(), day(*last_day).to_date_time());
            let pem = key.serialize_pem() + &params.self_signed(&key).unwrap().pem();
            machine.write(&Layout::of(distro).in_data(path), &pem);
        }
        Found::read(&machine.root, distro, Role::Worker)
    }

    #[tokio::test]
    async fn a_restart_is_asked_for_only_where_it_would_help_and_only_once() {
        for (files, started, today, due) in [
            (&[("pki/server.crt", 365)][..], Some(0), 304, false),
            (&[("pki/server.crt", 365)], Some(0), 306, true),
            (&[("pki/server.crt", 365)], Some(0), 800, true),
            (&[("pki/server.crt", 365)], Some(306), 307, false),
            (&[("pki/server.crt", 365)], None, 306, false),
            (&[("pki/server.crt", 9)], Some(0), 5, false),
            (&[("pki/server.crt", 9)], Some(0), 7, true),
            (&[("pki/etcd/peer.crt", 9), ("pki/server.crt", 365)], Some(20), 306, true),
            (&[(K0S_KUBELET, 365), ("pki/alice.crt", 365)], Some(0), 360, false),
        ] {
            let found = found(Distro::K0s, files).renewal_is_due(day(today), async || started.map(day)).await;
            assert_eq!(found, due, "{files:?}, started on {started:?}, on day {today}");
        }
    }

    #[test]
    fn the_first_end_counts_and_the_kubelets_is_known() {
        let k0s = found(Distro::K0s, &[("pki/server.crt", 365), (K0S_KUBELET, 100), ("pki/alice.crt", 1)]);
        assert_eq!((k0s.first_end(), k0s.kubelet.is_some()), (Some(day(100)), true));
        let k3s = found(Distro::K3s, &[("agent/client-kubelet.crt", 200)]);
        assert_eq!((k3s.first_end(), k3s.kubelet.is_some()), (Some(day(200)), true));
    }
}
