//! What the coordinator does, apart from how it is asked: one file per kind of request.

pub mod backups;
pub mod diff;
pub mod expiry;
pub mod recovery;
pub mod rollout;

mod addons;
mod admission;
mod alarms;
mod apply;
mod approval;
mod assignment;
mod binaries;
mod change_rules;
mod damage;
mod decisions;
mod delete;
mod downloads;
mod edit;
mod enroll;
mod files;
mod kubeconfig;
mod labels;
mod logs;
mod nodes;
mod notices;
mod overview;
mod policy;
mod presence;
mod readiness;
mod reaper;
mod recognition;
mod report;
mod restore;
mod spec_text;
mod status;
mod stock;
mod tokens;
mod twins;
mod usage;
mod vigil;
mod wakeups;

use std::collections::BTreeMap;
use std::sync::{Arc, RwLock};

pub use addons::describe as describe_addon;
pub use admission::TokenState;
pub(crate) use apply::revisions;
pub use apply::{Applied, ApplyRequest, Outcome, refusal_of};
pub use logs::Reading;
use muster_common::digest::Sha256;
use muster_common::distro::Arch;
use muster_common::endpoint::CoordinatorUrl;
use muster_common::text::unknown;
pub use overview::Overview;
pub use spec_text::EditableSpec;
pub use status::{ClusterStatus, NodeStatus, PoolStatus};
pub use tokens::{NewToken, TokenRequest, TokenStatus, UserDataReply, UserDataRequest};
pub use vigil::Vigil;

use crate::artifacts::{Shelf, Upstream};
use crate::capacity::Capacity;
use crate::error::{Error, Result};
use crate::peers::Peers;
use crate::pki::{Authority, AuthorityKeys};
use crate::store::{Cluster, Event, Member, Session, Store};

/// What a coordinator is started with.
pub struct Equipment {
    pub store: Store,
    pub data_dir: crate::data_dir::DataDir,
    pub capacity: Capacity,
    /// Where other coordinators reach it.
    pub peer_url: CoordinatorUrl,
    /// Of the administrator's token in its folder.
    pub admin: Sha256,
    /// Where nodes reach it.
    pub urls: Vec<CoordinatorUrl>,
    /// Distro binaries, and the files that specs name by their digest.
    pub artifacts: Shelf,
    pub upstream: Upstream,
    pub vault: crate::backups::Vault,
    /// Every agent that was ever named in user-data.
    pub agent_shelf: Shelf,
    /// The agents that it comes with.
    pub agents: BTreeMap<Arch, Sha256>,
    pub webhook: Option<crate::monitoring::webhook::Webhook>,
    pub oidc: Option<crate::access::oidc::Oidc>,
}

pub struct Coordinator {
    pub equipment: Equipment,
    pub authority: Authority,
    pub tunnels: crate::tunnel::Exchange,
    pub readings: logs::Readings,
    pub talos: crate::talos::Lookout,
    pub peers: Peers,
    pub limits: crate::limits::Limits,
    agents: RwLock<BTreeMap<Arch, Sha256>>,
    epoch: u64,
    wakeups: wakeups::Wakeups,
    presence: presence::Presence,
    gauges: usage::Gauges,
    downloads: downloads::Downloads,
    twins: twins::Twins,
    refusals: enroll::RecentRefusals,
    /// Apart from `refusals`, which those without a token can use up.
    waits: enroll::RecentRefusals,
    summonses: policy::Summonses,
    alarms: alarms::Alarms,
    absent: reaper::Absent,
    backups: backups::Underway,
    recovery: recovery::Memory,
    overviews: overview::Overviews,
}

impl Coordinator {
    /// Takes up where the store left off.
    pub async fn start(equipment: Equipment) -> Result<Arc<Self>> {
        let mut session = equipment.store.write().await?;
        let authority = Authority::new(session.authority_or(&AuthorityKeys::generate()?).await?)?;
        let epoch = session.epoch().await?;
        session.set_agents(&equipment.agents).await?;
        session.commit().await?;
        let own = Member {
            id: equipment.store.id().clone(),
            url: equipment.peer_url.clone(),
            admin: equipment.admin,
        };
        let this = Arc::new(Self {
            peers: Peers::new(own, &authority)?,
            agents: RwLock::new(equipment.agents.clone()),
            equipment,
            authority,
            tunnels: Default::default(),
            readings: Default::default(),
            talos: Default::default(),
            limits: Default::default(),
            epoch,
            wakeups: Default::default(),
            presence: Default::default(),
            gauges: Default::default(),
            downloads: Default::default(),
            twins: Default::default(),
            refusals: Default::default(),
            waits: Default::default(),
            summonses: Default::default(),
            alarms: Default::default(),
            absent: Default::default(),
            backups: Default::default(),
            recovery: Default::default(),
            overviews: Default::default(),
        });
        if let Some(attendance) = this.join().await? {
            tokio::spawn(this.clone().attend(attendance));
            tokio::spawn(this.clone().keep_copies());
        }
        this.take_stock().await?;
        this.wakeups.expect(this.presence.count());
        tokio::spawn(this.clone().watch_for_silence());
        tokio::spawn(this.clone().watch_backups());
        tokio::spawn(this.clone().watch_expiries());
        tokio::spawn(this.clone().watch_talos());
        tokio::spawn(this.clone().watch_changes());
        tokio::spawn(this.clone().watch_clusters());
        tokio::spawn(this.clone().watch_talos_readiness());
        Ok(this)
    }

    pub fn store(&self) -> &Store {
        &self.equipment.store
    }

    /// Those that new user-data names, and that nodes are updated to.
    pub fn agents(&self) -> BTreeMap<Arch, Sha256> {
        self.agents.read().expect("no holder panics").clone()
    }

    pub fn wake_everyone(&self) {
        self.wakeups.wake_everyone();
    }

    /// For work that can wait while many nodes are served.
    pub async fn give_way(&self) {
        self.wakeups.give_way().await;
    }

    /// Changes when the coordinator is restored from a backup.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// One with agents. A Talos cluster is refused, with what to use instead.
    pub async fn cluster_named(&self, name: &str) -> Result<Cluster> {
        let mut session = self.store().read().await?;
        if let Some(cluster) = session.cluster_named(name).await? {
            return Ok(cluster);
        }
        let (clusters, talos) = (session.clusters().await?, session.talos_clusters().await?);
        let mut names: Vec<_> = talos.iter().map(|cluster| cluster.name().as_str()).collect();
        if names.contains(&name) {
            return Err(crate::talos::needs_an_agent(name));
        }
        names.extend(clusters.iter().map(|cluster| cluster.name().as_str()));
        let none_yet = if names.is_empty() { "; there is none yet, see `muster apply`" } else { "" };
        Err(Error::not_found(unknown("cluster", name, &names) + none_yet))
    }

    /// For an event that belongs to no other change.
    pub async fn record(&self, event: Event) -> Result<()> {
        self.commit_with(self.store().write().await?, &[event]).await
    }

    /// Stores the events with the session's change, and then makes them known.
    pub async fn commit_with(&self, mut session: Session<'_>, events: &[Event]) -> Result<()> {
        for event in events {
            session.add_event(event).await?;
        }
        session.commit().await?;
        events.iter().for_each(|event| self.announce(event));
        Ok(())
    }

    /// Once it is committed.
    fn announce(&self, event: &Event) {
        log(event);
        if let Some(webhook) = &self.equipment.webhook {
            webhook.offer(event);
        }
    }
}

fn log(event: &Event) {
    let subject =
        [event.cluster.as_ref().map(ToString::to_string), event.node.as_ref().map(ToString::to_string)];
    let subject: Vec<_> = subject.into_iter().flatten().collect();
    tracing::info!("{}{}{}", subject.join("/"), if subject.is_empty() { "" } else { ": " }, event.message);
}

/// For work that no caller waits for.
pub(crate) fn log_failure(doing: &str, result: Result<()>) {
    if let Err(error) = result {
        tracing::error!("cannot {doing}: {:#}", error.into_anyhow());
    }
}
