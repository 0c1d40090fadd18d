//! A running agent: its loops, and what they share.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use anyhow::{Context, Result};
use muster_common::wire::{Artifact, Delivery, Facts, Identity, Setup};
use tokio::sync::{Notify, watch};

use crate::distro::unpack::{Unpacking, unpack};
use crate::halt::reason_of;
use crate::host::scripts;
use crate::link::Link;
use crate::progress::{Board, Standstill};
use crate::state::{self, Config, Damaged, Life, Record, Store};
use crate::system::{Root, facts, fs};
use crate::{backup, certificates, cloud, drift, kube, link, logs, node, preflight, tunnel, update};

/// Runs until it is dropped. Only a machine whose state cannot be read makes it return.
pub async fn run(root: Root) -> Result<()> {
    let store = Store::open(&root)?;
    let _lock = store.lock()?;
    // Before any write, since a snapshot may have filled the disk.
    backup::tidy(&store);
    fs::clear_unfinished(store.folder());
    let config: Config =
        store.load(state::CONFIG)?.context("the agent is not set up; run `muster-agent install` first")?;
    let record: Record = store.load(state::RECORD)?.unwrap_or_default();
    let link = Link::new(config, &root, &store, &record)?;
    let agent = Agent::load(root, store, record)?;
    if let Err(error) = scripts::end_orphans(&agent.root, &agent.store) {
        agent.board.log(&format!("cannot end the scripts of an earlier run: {error:#}"));
    }
    tokio::join!(
        // Coordinator to `inbox`.
        link::receive(&agent, &link),
        // `inbox` to the machine; sets `wanted`, `unpacking` and `watched`.
        node::reconcile(&agent, &link),
        // `wanted` to `downloaded`.
        link::download(&agent, &link),
        // `unpacking` to the distro's folder of programs.
        unpack(&agent),
        // `watched` to the board.
        kube::observe(&agent),
        // `watched`, while it is unready, to the board.
        preflight::watch(&agent),
        // The tasks in `inbox` to the cluster.
        kube::perform_tasks(&agent, &link),
        // The add-ons in `inbox` to the cluster.
        kube::deploy_addons(&agent),
        // The Node's labels and taints to the board.
        kube::watch_labels(&agent),
        // Now and then, the machine to `recheck`.
        drift::watch(&agent),
        // The distro's certificates to the board, and to `credentials_lapsed`.
        certificates::watch(&agent),
        // An update in `inbox` to the agent's own file.
        update::keep_current(&agent, &link),
        // Once: the hook of a backup that was cut off.
        backup::finish_interrupted(&agent, &link),
        // Operators' connections, from the coordinator to the API server.
        tunnel::serve(&agent, &link),
        // The logs that operators ask for, to the coordinator.
        logs::serve(&agent, &link),
        // The cloud's metadata service to `cloud`, and to the board.
        cloud::watch(&agent),
        // The board to the coordinator.
        link::report(&agent, &link),
    );
    Ok(())
}

/// Waits out a damaged file or a full disk. An exit would be told only to the log, and once a second.
pub(crate) async fn run_once_it_can(root: &Root) -> Result<()> {
    let mut standstill = Standstill::new(root);
    loop {
        match Box::pin(run(root.clone())).await {
            Err(error) if error.is::<Damaged>() || fs::is_disk_full(&error) => {
                standstill.wait(reason_of(&error)).await
            }
            ended => return ended,
        }
    }
}

/// The latest word from the coordinator.
#[derive(Debug, Clone, Default)]
pub(crate) struct Inbox {
    pub delivery: Option<Rc<Delivery>>,
    /// The delivery came from the coordinator in this run of the agent, and not from disk.
    pub fresh: bool,
    /// The coordinator does not know this node, so nothing may be changed.
    pub disowned: bool,
}

impl Inbox {
    /// Whether the coordinator stands by the delivery now.
    pub fn is_confirmed(&self) -> bool {
        self.fresh && !self.disowned
    }

    pub fn setup(&self) -> Option<&Setup> {
        self.delivery.as_ref()?.assignment.setup.ready()
    }
}

pub(crate) struct Agent {
    pub root: Root,
    pub store: Store,
    pub board: Board,
    pub inbox: watch::Sender<Inbox>,
    /// The binary to fetch.
    pub wanted: watch::Sender<Option<Artifact>>,
    pub downloaded: watch::Sender<link::Download>,
    /// The binary whose programs to unpack while it starts.
    pub unpacking: watch::Sender<Option<Unpacking>>,
    /// The distro to keep an eye on, once it has been started.
    pub watched: watch::Sender<Option<kube::Subject>>,
    /// Has the next pass check every step again, and begin now.
    pub recheck: Notify,
    /// The kubelet's certificate has expired, so the next pass has it ask for another.
    pub credentials_lapsed: Cell<bool>,
    pub drift: drift::Watch,
    pub cloud: cloud::Lookout,
    record: RefCell<Record>,
}

impl Agent {
    /// The delivery, if work on the cluster may rest on it. One from disk may be long outdated.
    pub fn orders<'a>(&self, inbox: &'a Inbox) -> Option<&'a Delivery> {
        inbox.delivery.as_deref().filter(|_| inbox.is_confirmed() && !self.record().removed)
    }

    fn load(root: Root, store: Store, record: Record) -> Result<Self> {
        let delivery: Option<Delivery> = store.load_unless_damaged(state::ASSIGNMENT)?;
        let name = store.load::<Identity>(state::IDENTITY)?.map(|identity| identity.name);
        let cloud = cloud::Lookout::new(&root, &store);
        let board = Board::new(&root, &store, Facts { cloud: cloud.facts(), ..facts::gather(&root)? }, name);
        board.take_record(&record);
        if let Some(delivery) = &delivery {
            board.take_assignment(&delivery.assignment);
        } else if store.path(state::ASSIGNMENT).exists() {
            board.log("the stored assignment is damaged, and is fetched again");
        }
        Ok(Self {
            inbox: watch::Sender::new(Inbox { delivery: delivery.map(Rc::new), ..Inbox::default() }),
            wanted: watch::Sender::default(),
            downloaded: watch::Sender::default(),
            unpacking: watch::Sender::default(),
            watched: watch::Sender::default(),
            recheck: Notify::new(),
            credentials_lapsed: Cell::new(false),
            drift: drift::Watch::default(),
            record: RefCell::new(record),
            root,
            store,
            board,
            cloud,
        })
    }

    pub fn facts(&self) -> Result<Facts> {
        Ok(Facts { cloud: self.cloud.facts(), ..facts::gather(&self.root)? })
    }

    pub fn post_facts(&self) {
        if let Ok(facts) = self.facts() {
            self.board.take_facts(facts);
        }
    }

    pub fn record(&self) -> Record {
        self.record.borrow().clone()
    }

    /// Changes the record. Nothing acts on the change or reports it before it is on disk.
    pub fn remember(&self, change: impl FnOnce(&mut Record)) -> Result<()> {
        let mut record = self.record();
        change(&mut record);
        if record != *self.record.borrow() {
            self.store.save(state::RECORD, &record)?;
            self.board.take_record(&record);
            self.record.replace(record);
        }
        Ok(())
    }

    pub fn remember_of_life(&self, change: impl FnOnce(&mut Life)) -> Result<()> {
        self.remember(|record| record.life.as_mut().map_or((), change))
    }
}

/// Wakes a channel's readers only if `value` is news to them.
pub(crate) fn announce<T: PartialEq>(channel: &watch::Sender<T>, value: T) {
    channel.send_if_modified(|present| {
        let changed = *present != value;
        *present = value;
        changed
    });
}

/// Runs `work` on a channel's value, and starts over whenever the value changes.
pub(crate) async fn follow<T: Clone>(channel: &watch::Sender<T>, mut work: impl AsyncFnMut(T)) {
    let mut changes = channel.subscribe();
    loop {
        let value = changes.borrow_and_update().clone();
        tokio::select! {
            // Work on an old value must not take another step.
            biased;
            _ = changes.changed() => {}
            () = async { work(value).await; std::future::pending().await } => {}
        }
    }
}
