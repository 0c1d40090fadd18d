//! The loop that puts the spec's manifests and charts on the cluster. It needs only the API to serve,
//! since what makes the Nodes ready may be among them.

mod charts;
mod inventory;
mod prune;
mod server_side;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use inventory::{Entry, Inventory, Stamp};
use muster_common::wire::{AddonReport, Addons, ChartTurn, Object, UnfinishedAddon, holds_data};
use serde_json::Value;
use server_side::Applier;

use super::Subject;
use super::api::Api;
use crate::agent::{Agent, Inbox};
use crate::backoff::Backoff;
use crate::drift;

/// Somebody is likely to be watching, and a try costs little.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const SHORTEST_SECRET: usize = 4;

#[derive(Debug, Clone, PartialEq)]
enum Progress {
    Done,
    Waiting(String),
    Failed(String),
}

pub async fn deploy_addons(agent: &Agent) {
    let mut inbox = agent.inbox.subscribe();
    // An empty report tells the coordinator that this agent removes what leaves the spec.
    agent.board.post(|posts| posts.addons = Some(AddonReport::default()));
    loop {
        let latest = inbox.borrow_and_update().clone();
        let (Some(given), Some(delivery)) = (assigned(agent, &latest), &latest.delivery) else {
            let _ = inbox.changed().await;
            continue;
        };
        let subject = Subject::of(agent, &delivery.assignment);
        tokio::select! {
            biased;
            _ = inbox.wait_for(|newer| assigned(agent, newer).as_ref() != Some(&given)) => {}
            () = Box::pin(keep_in_place(agent, &subject, given.0, &given.1)) => {}
        }
        // What is finished stays true of its revision, whoever applies the next.
        agent.board.post(|posts| {
            posts.addons = Some(posts.addons.take().filter(|report| report.left == 0).unwrap_or_default())
        });
    }
}

/// Never from disk: an old copy would undo what another controller has applied since.
fn assigned<'a>(agent: &Agent, inbox: &'a Inbox) -> Option<(&'a Addons, Stamp)> {
    let delivery = agent.orders(inbox)?;
    let assignment = &delivery.assignment;
    let setup = assignment.setup.ready()?;
    let stamp = Stamp {
        cluster: assignment.cluster.clone(),
        term: assignment.upkeep.term,
        epoch: delivery.generation.epoch,
        revision: setup.addons.revision,
    };
    (stamp.revision > 0).then_some((&setup.addons, stamp))
}

/// Each object that is not in place, with its path once it has been applied.
type Left<'a> = Vec<(&'a Object, Option<String>)>;

/// Tries until all is in place and what has left the spec is gone, and all along looks for drift.
async fn keep_in_place(agent: &Agent, subject: &Subject, addons: &Addons, stamp: &Stamp) {
    let api = || Api::new(&agent.root, subject);
    let mut left: Left<'_> = addons.objects.iter().map(|object| (object, None)).collect();
    let (mut backoff, mut before) = (Backoff::default(), usize::MAX);
    let mut look = Box::pin(drift::next_look(agent));
    loop {
        let count = deploy(agent, &mut api(), addons, stamp, &mut left).await;
        if count < std::mem::replace(&mut before, count) {
            backoff.reset();
        }
        loop {
            tokio::select! {
                () = tokio::time::sleep(backoff.next(LONGEST_PAUSE)), if count > 0 => break,
                () = &mut look => {}
            }
            // An API that does not answer is no drift, and the next look tries again.
            let _ = repair(agent, &mut api(), addons, stamp, &mut left).await;
            look = Box::pin(drift::next_look(agent));
            if count > 0 || !left.is_empty() {
                break;
            }
        }
    }
}

/// Applies what was in place again, which writes nothing where none differs. What did joins `left`.
async fn repair<'a>(
    agent: &Agent,
    api: &mut Api<'_>,
    addons: &'a Addons,
    stamp: &Stamp,
    left: &mut Left<'a>,
) -> Result<()> {
    if addons.objects.is_empty() || Inventory::load(api).await?.is_later_than(stamp) {
        return Ok(());
    }
    let unplaced: BTreeSet<_> = left.iter().map(|(object, _)| object.identity()).collect();
    let (mut applier, mut repaired) = (Applier::default(), Vec::new());
    // A Job that has been cleared away is not to run again.
    for object in addons.objects.iter().filter(|it| it.kind != "Job" && !unplaced.contains(&it.identity())) {
        let Ok(before) = applier.read(api, object).await else { continue };
        let done = if before.is_some() { "set back" } else { "made again" };
        match applier.apply(api, object).await.map(|after| after.map(|(_, after)| substance(after))) {
            Ok(Some(after)) if Some(&after) == before.map(substance).as_ref() => continue,
            Ok(Some(_)) => repaired.push(format!("{}: {done}", object.title)),
            _ => {}
        }
        left.push((object, None));
    }
    drift::repaired(agent, repaired);
    Ok(())
}

/// Without what the cluster keeps changing by itself.
fn substance(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.remove("status");
        if let Some(Value::Object(metadata)) = fields.get_mut("metadata") {
            metadata.retain(|key, _| key == "labels" || key == "annotations");
        }
    }
    object
}

/// What a round has not finished, failures first.
#[derive(Default)]
struct Unfinished(Vec<UnfinishedAddon>);

impl Unfinished {
    /// Says whether it is unfinished.
    fn note(&mut self, name: &str, progress: Progress, hide: impl Fn(String) -> String) -> bool {
        let (failed, reason) = match progress {
            Progress::Done => return false,
            Progress::Waiting(reason) => (false, reason),
            Progress::Failed(reason) => (true, reason),
        };
        let place = if failed { self.0.partition_point(|earlier| earlier.failed) } else { self.0.len() };
        self.0.insert(place, UnfinishedAddon { name: name.to_owned(), failed, reason: hide(reason) });
        true
    }
}

fn failure(error: anyhow::Error) -> Progress {
    Progress::Failed(format!("{error:#}"))
}

/// Does one round and reports on it. Returns how much is unfinished.
async fn deploy(
    agent: &Agent,
    api: &mut Api<'_>,
    addons: &Addons,
    stamp: &Stamp,
    left: &mut Left<'_>,
) -> usize {
    let mut unfinished = Unfinished::default();
    if let Err(error) = round(api, addons, stamp, left, &mut unfinished).await {
        unfinished.note("the inventory of manifests and charts", failure(error), |reason| reason);
    }
    let Unfinished(mut unfinished) = unfinished;
    let count = unfinished.len();
    unfinished.truncate(AddonReport::MOST_LISTED);
    let report = AddonReport { revision: addons.revision, left: count as u32, unfinished };
    agent.board.post(|posts| posts.addons = Some(report));
    count
}

/// No object holds up another, so their order need not be right.
async fn round(
    api: &mut Api<'_>,
    addons: &Addons,
    stamp: &Stamp,
    left: &mut Left<'_>,
    unfinished: &mut Unfinished,
) -> Result<()> {
    let mut applier = Applier::default();
    let mut inventory = Inventory::load(api).await?;
    anyhow::ensure!(!inventory.is_later_than(stamp), "another controller has applied a later spec");
    let mut unknown = enter(&mut applier, api, &mut inventory, &addons.objects).await;
    // First, so that nothing is ever on the cluster without being on record.
    inventory.save(api, stamp).await?;

    let charts_left = left.iter().any(|(object, _)| object.chart.is_some());
    let mut bootstrap: Option<&str> = None;
    for (object, mut path) in std::mem::take(left) {
        let progress = match (unknown.remove(&object.identity()), bootstrap) {
            (Some(failure), _) => failure,
            // k0s installs one chart at a time, and waits for its pods.
            (_, Some(first)) if object.chart == Some(ChartTurn::Ordinary) => {
                Progress::Waiting(format!("it comes after {first}"))
            }
            _ => advance(&mut applier, api, object, &mut path, charts_left).await,
        };
        if unfinished.note(&object.title, progress, |reason| hide(object, reason)) {
            if object.chart == Some(ChartTurn::Bootstrap) {
                bootstrap = bootstrap.or(Some(&object.title));
            }
            left.push((object, path));
        }
    }

    let wanted: BTreeSet<_> = addons.objects.iter().map(Object::identity).collect();
    // Backwards, so that a webhook goes before the pods that serve it.
    for index in (0..inventory.entries.len()).rev() {
        let entry = &inventory.entries[index];
        if entry.adopted || wanted.contains(&entry.identity()) {
            continue;
        }
        let progress = match left.first() {
            // That may be its replacement.
            Some((unplaced, _)) if !holds_data(&entry.kind) => Progress::Waiting(format!(
                "it has left the spec, and stays until {} is in place; if it is in the way, delete it with kubectl",
                unplaced.title
            )),
            _ => prune::remove(&mut applier, api, entry, &addons.objects).await.unwrap_or_else(failure),
        };
        if !unfinished.note(&prune::title(entry), progress, |reason| reason) {
            inventory.entries.remove(index);
        }
    }
    inventory.save(api, stamp).await
}

/// Adds the objects that are new to the inventory. Returns those of which it cannot tell whose they are.
async fn enter<'a>(
    applier: &mut Applier,
    api: &mut Api<'_>,
    inventory: &mut Inventory,
    objects: &'a [Object],
) -> BTreeMap<[&'a str; 4], Progress> {
    let known: BTreeSet<_> = inventory.entries.iter().map(Entry::identity).collect();
    let new: Vec<_> = objects.iter().filter(|object| !known.contains(&object.identity())).collect();
    let mut unknown = BTreeMap::new();
    for object in new {
        match applier.read(api, object).await {
            Ok(live) => {
                let adopted = live.is_some_and(|live| server_side::is_applied(&live) != Some(true));
                inventory.entries.push(Entry { adopted, ..Entry::of(object) });
            }
            Err(error) => drop(unknown.insert(object.identity(), failure(error))),
        }
    }
    unknown
}

/// `path` is where the object is, once it has been applied.
async fn advance(
    applier: &mut Applier,
    api: &mut Api<'_>,
    object: &Object,
    path: &mut Option<String>,
    charts_left: bool,
) -> Progress {
    let outcome = async {
        if path.is_none() {
            *path = applier.apply(api, object).await?.map(|(path, _)| path);
        }
        let unknown = format!("the API has no kind {} in {}", object.kind, object.api_version);
        match (&*path, object.chart) {
            (None, _) if charts_left => Ok(Progress::Waiting(format!("{unknown} yet"))),
            (None, _) => Ok(Progress::Failed(format!("{unknown}; correct it, or add its definition"))),
            (Some(_), None) => Ok(Progress::Done),
            (Some(at), Some(_)) => match charts::progress(api, at).await? {
                Some(progress) => Ok(progress),
                None => {
                    *path = None;
                    Ok(Progress::Waiting("its object was deleted, and is being made again".to_owned()))
                }
            },
        }
    };
    outcome.await.unwrap_or_else(failure)
}

fn hide(object: &Object, mut text: String) -> String {
    for secret in &object.hidden {
        let parts = [secret.expose()].into_iter().chain(secret.expose().lines().map(str::trim));
        for part in parts.filter(|part| part.len() >= SHORTEST_SECRET) {
            text = text.replace(part, "[secret]");
        }
    }
    text
}
