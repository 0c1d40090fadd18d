//! `muster-agent apply`: a `host:` section, with no coordinator.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use muster_common::secret::Secret;
use muster_common::spec::{self, Severity, SpecText, Vars};
use muster_common::wire::{CloudFacts, Facts, Host, Proxy, Reason, Remote};

use crate::halt::Halt;
use crate::host::{Change, Job, Later, Stage, Surroundings, Waits, scripts};
use crate::progress::{Mask, sentence};
use crate::state::{self, Store};
use crate::system::{Root, facts};
use crate::{cloud, net};

/// How long to wait for a fact that the cloud does not have yet, and how often to ask.
const CLOUD_PATIENCE: Duration = Duration::from_secs(60);
const CLOUD_PAUSE: Duration = Duration::from_secs(2);

pub struct Request {
    pub file: PathBuf,
    pub vars: Vars,
    pub dry_run: bool,
    pub json: bool,
}

pub async fn apply(root: &Root, request: &Request) -> Result<()> {
    let host = Box::pin(read(root, request)).await?;
    let store = if request.dry_run { Store::at(root) } else { Store::open(root)? };
    // Each would take back what the other has set up.
    ensure!(
        request.dry_run || !store.path(state::CONFIG).exists(),
        "a coordinator manages this machine; change `host:` in the cluster's spec, or use --dry-run"
    );
    let _lock = (!request.dry_run).then(|| store.lock()).transpose()?;
    let mut mask = Mask::default();
    mask.learn_host(&host);
    let local = Local { root: root.clone(), mask, changes: RefCell::default(), json: request.json };
    let (waits, dry_run) = (&Waits::default(), request.dry_run);
    let job = Job { root, store: &store, host: &host, dry_run, waits, surroundings: &local };
    let outcome = local.carry_out(&job).await;

    let changes = local.changes.take();
    if request.json {
        writeln!(std::io::stdout(), "{}", serde_json::to_string_pretty(&changes)?)?;
    }
    outcome?;
    let count = match changes.len() {
        0 => "no changes".to_owned(),
        1 => "1 change".to_owned(),
        count => format!("{count} changes"),
    };
    eprintln!("{count} {}", if dry_run { "to make" } else { "made" });
    Ok(())
}

/// The host that the file describes for this machine.
async fn read(root: &Root, Request { file, vars, dry_run, .. }: &Request) -> Result<Host> {
    let text = SpecText::read(file)?;
    let reading = spec::read_host(&text.bytes, &mut |name| text.source(name));
    reading.problems.iter().for_each(|problem| eprintln!("{}", problem.describe(&text.name)));
    let usable = reading.problems.iter().all(|problem| problem.severity == Severity::Warning);
    let section = reading.spec.filter(|_| usable);
    let section = section.with_context(|| format!("{} is refused, and nothing was changed", text.name))?;
    let mut facts = Facts { cloud: cloud::detect(root).map(CloudFacts::of), ..facts::gather(root)? };
    let (began, mut told) = (Instant::now(), None);
    // A file that needs nothing from the cloud does not ask it.
    while let Some(name) = facts.cloud.as_ref().map(|cloud| cloud.name)
        && section.lacks_cloud_fact(&facts, vars)
    {
        facts.cloud = Some(cloud::ask(root, name, true).await);
        let is_awaited =
            !dry_run && began.elapsed() < CLOUD_PATIENCE && section.lacks_cloud_fact(&facts, vars);
        let Some(reason) = section.resolve(&facts, vars).err().filter(|_| is_awaited) else { break };
        if told.as_ref() != Some(&reason) {
            eprintln!("{}: waiting: {}", cloud::STEP, sentence(&reason));
        }
        told = Some(reason);
        tokio::time::sleep(CLOUD_PAUSE).await;
    }
    section.resolve(&facts, vars).map_err(|reason| anyhow!(sentence(&reason)))
}

struct Local {
    root: Root,
    mask: Mask,
    changes: RefCell<Vec<Change>>,
    json: bool,
}

impl Local {
    async fn carry_out(&self, job: &Job<'_>) -> Result<()> {
        for stage in Stage::ALL {
            self.persist(&stage.describe().0.0, job, async || stage.apply(job).await).await?;
        }
        self.persist("after-apply", job, async || scripts::after_apply(job).await).await
    }

    /// Sits out waits, each of which ends by its deadline, and gives up at the first failure.
    async fn persist(
        &self,
        step: &str,
        job: &Job<'_>,
        work: impl AsyncFn() -> Result<(), Halt>,
    ) -> Result<()> {
        let mut told = None;
        loop {
            let (reason, log) = match work().await {
                Ok(()) => return Ok(()),
                Err(Halt::Waiting { reason, recheck: Some(pause) }) if !job.dry_run => {
                    if told.as_ref() != Some(&reason) {
                        eprintln!("{step}: waiting: {}", self.shown(&reason));
                    }
                    told = Some(reason);
                    tokio::time::sleep(pause).await;
                    continue;
                }
                Err(Halt::Waiting { reason, .. } | Halt::Working(reason)) => (reason, Vec::new()),
                Err(Halt::Failed { reason, log }) => (reason, log),
                Err(Halt::Superseded) => bail!("{step}: interrupted"),
            };
            log.iter().for_each(|line| eprintln!("  {}", self.mask.apply(line)));
            bail!("{step}: {}", self.shown(&reason));
        }
    }

    fn shown(&self, reason: &Reason) -> String {
        sentence(&self.mask.apply_to(reason))
    }
}

impl Surroundings for Local {
    fn download<'a>(&'a self, remote: &'a Remote, to: &'a Path) -> Later<'a, Result<(), Halt>> {
        let variables = self.proxy_environment();
        let variable = |name: &str| variables.get(name).or(variables.get(&name.to_uppercase()));
        let excluded = variable("no_proxy").into_iter().flat_map(|list| list.split([',', ' ']));
        let proxy = Proxy {
            http: variable("http_proxy").map(Secret::new),
            https: variable("https_proxy").map(Secret::new),
            no_proxy: excluded.filter(|entry| !entry.is_empty()).map(str::to_owned).collect(),
            images_only: false,
        };
        Box::pin(async move {
            let fetched = net::fetch(&self.root, &proxy, remote, to).await;
            fetched
                .map_err(|error| Halt::from_error(&error, "check the URL and `sha256`, and run this again"))
        })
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

    fn is_local(&self) -> bool {
        true
    }

    /// The caller's own.
    fn proxy_environment(&self) -> BTreeMap<String, String> {
        let names = ["http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"];
        names.into_iter().filter_map(|name| Some((name.to_owned(), std::env::var(name).ok()?))).collect()
    }

    fn changed(&self, change: Change) {
        let change =
            Change { name: self.mask.apply(&change.name), detail: self.mask.apply(&change.detail), ..change };
        if !self.json {
            // A closed pipe must not stop the work halfway.
            let _ = writeln!(std::io::stdout(), "{change}");
        }
        self.changes.borrow_mut().push(change);
    }
}
