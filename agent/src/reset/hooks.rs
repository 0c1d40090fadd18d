//! Running `hooks.reset` with no agent at work.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use muster_common::secret::Secret;
use muster_common::wire::{Assignment, Delivery, Pending, Remote};

use crate::distro::proxy;
use crate::halt::Halt;
use crate::host::scripts::{self, Moment};
use crate::host::{Change, Job, Later, Surroundings, Waits};
use crate::progress::Mask;
use crate::state::{self, Record, Store};
use crate::system::{CommandFailed, Root};

const LIMIT: Duration = Duration::from_secs(60);

pub struct Hooks<'a> {
    root: &'a Root,
    store: &'a Store,
    assignment: Option<Assignment>,
}

impl<'a> Hooks<'a> {
    /// None are once the state has been set aside, since they ran then. A clone's would act in the name
    /// of the live node.
    pub fn due(root: &'a Root, store: &'a Store, record: &Record) -> Self {
        let delivery = store.load::<Delivery>(state::ASSIGNMENT).unwrap_or_else(|error| {
            eprintln!("muster-agent: `hooks.reset` cannot be run: {error:#}");
            None
        });
        let delivery = delivery.filter(|_| record.life.is_some() && !record.cloned);
        Self { root, store, assignment: delivery.map(|delivery| delivery.assignment) }
    }

    /// Cannot fail: no script may keep a machine from being cleaned.
    pub async fn run(&self, moment: Moment) {
        let Some(assignment @ Assignment { setup: Pending::Ready(setup), .. }) = &self.assignment else {
            return;
        };
        let (mut mask, waits) = (Mask::default(), &Waits::default());
        mask.learn_assignment(assignment);
        let Self { root, store, .. } = *self;
        let job = Job { root, store, host: &setup.host, dry_run: false, waits, surroundings: self };
        for failure in scripts::around_reset(&job, moment, LIMIT).await {
            eprintln!("muster-agent: {}; do its work by hand", mask.apply(&format!("{failure:#}")));
            // Its log is about to be deleted.
            let log = failure.downcast_ref::<CommandFailed>().into_iter().flat_map(|failed| &failed.log);
            log.for_each(|line| eprintln!("  {}", mask.apply(line)));
        }
    }
}

impl Surroundings for Hooks<'_> {
    fn download<'a>(&'a self, _: &'a Remote, _: &'a Path) -> Later<'a, Result<(), Halt>> {
        Box::pin(async { Err(anyhow::anyhow!("a reset downloads nothing").into()) })
    }

    fn reaches_coordinator(&self) -> Later<'_, Option<bool>> {
        Box::pin(async { None })
    }

    fn overtaken<'a>(&'a self, _: &'a Secret) -> Later<'a, ()> {
        Box::pin(std::future::pending())
    }

    fn may_reboot(&self) -> bool {
        false
    }

    fn proxy_environment(&self) -> BTreeMap<String, String> {
        let Some(assignment @ Assignment { setup: Pending::Ready(setup), .. }) = &self.assignment else {
            return BTreeMap::new();
        };
        let proxy = setup.settings.proxy.as_ref().filter(|proxy| !proxy.images_only);
        proxy.map(|proxy| proxy::environment(proxy, assignment, None)).unwrap_or_default()
    }

    fn changed(&self, change: Change) {
        eprintln!("muster-agent: {change}");
    }
}
