//! Applying a host's resources to a [`Machine`].

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::Path;

use muster_common::secret::Secret;
use muster_common::spec::{self, Vars};
use muster_common::wire::{Host, Remote};

use super::Machine;
use crate::halt::Halt;
use crate::host::{Change, Job, Later, Stage, Surroundings, Waits};
use crate::state::Store;
use crate::system::{facts, fs};

type Probe = dyn Fn(&Machine) -> Option<bool>;

pub struct Rig {
    pub machine: Machine,
    pub store: Store,
    pub may_reboot: Cell<bool>,
    /// Says whether the coordinator can be reached. By default there is none.
    pub coordinator: Box<Probe>,
    waits: Waits,
    changes: RefCell<Vec<String>>,
}

impl Rig {
    pub fn new(machine: Machine) -> Self {
        Self {
            store: Store::open(&machine.root).unwrap(),
            machine,
            may_reboot: Cell::new(true),
            coordinator: Box::new(|_| None),
            waits: Waits::default(),
            changes: RefCell::default(),
        }
    }

    /// What a `host:` section in YAML comes to.
    pub fn host(&self, yaml: &str) -> Host {
        let reading = spec::read_host(yaml.as_bytes(), &mut |name| Err(format!("there is no {name}")));
        let section = reading.spec.unwrap_or_else(|| panic!("{:#?}", reading.problems));
        section.resolve(&facts::gather(&self.machine.root).unwrap(), &Vars::new()).unwrap()
    }

    pub fn job<'a>(&'a self, host: &'a Host) -> Job<'a> {
        let (root, store, waits) = (&self.machine.root, &self.store, &self.waits);
        Job { root, store, host, dry_run: false, waits, surroundings: self }
    }

    /// The changes that were made.
    pub async fn apply(&self, stage: Stage, yaml: &str) -> Result<Vec<String>, Halt> {
        self.changes.take();
        stage.apply(&self.job(&self.host(yaml))).await.map(|()| self.changes.take())
    }

    /// The changes that would be made.
    pub async fn dry_run(&self, stage: Stage, yaml: &str) -> Result<Vec<String>, Halt> {
        self.changes.take();
        stage.apply(&Job { dry_run: true, ..self.job(&self.host(yaml)) }).await.map(|()| self.changes.take())
    }
}

pub fn cause(halt: &Halt) -> String {
    match halt {
        Halt::Working(reason) | Halt::Waiting { reason, .. } | Halt::Failed { reason, .. } => {
            reason.cause.clone()
        }
        Halt::Superseded => "superseded".to_owned(),
    }
}

impl Surroundings for Rig {
    /// Serves the machine's `/upstream/<sha256>`.
    fn download<'a>(&'a self, remote: &'a Remote, to: &'a Path) -> Later<'a, Result<(), Halt>> {
        let from = self.machine.root.at(format!("/upstream/{}", remote.sha256));
        Box::pin(async move { Ok(fs::copy(&from, to, 0o600)?) })
    }

    fn reaches_coordinator(&self) -> Later<'_, Option<bool>> {
        Box::pin(async { (self.coordinator)(&self.machine) })
    }

    fn overtaken<'a>(&'a self, _: &'a Secret) -> Later<'a, ()> {
        Box::pin(std::future::pending())
    }

    fn may_reboot(&self) -> bool {
        self.may_reboot.get()
    }

    fn proxy_environment(&self) -> BTreeMap<String, String> {
        [("https_proxy".to_owned(), "http://proxy.test:3128".to_owned())].into()
    }

    fn changed(&self, change: Change) {
        self.changes.borrow_mut().push(change.to_string());
    }
}
