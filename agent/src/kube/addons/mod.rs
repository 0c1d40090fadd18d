//! The loop that puts the spec's manifests and charts on the cluster. It needs only the API to serve,
//! since what makes the Nodes ready may be among them.

mod charts;
mod server_side;

use std::time::Duration;

use muster_common::wire::{AddonReport, Addons, ChartTurn, Object, Pending, UnfinishedAddon};
use server_side::Applier;

use super::Subject;
use super::api::Api;
use crate::agent::{Agent, Inbox};
use crate::backoff::Backoff;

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
    loop {
        let latest = inbox.borrow_and_update().clone();
        let (Some(addons), Some(delivery)) = (assigned(agent, &latest), &latest.delivery) else {
            let _ = inbox.changed().await;
            continue;
        };
        let subject = Subject::of(agent, &delivery.assignment);
        let work = async {
            deploy(agent, &subject, addons).await;
            std::future::pending::<()>().await
        };
        tokio::select! {
            biased;
            _ = inbox.wait_for(|newer| assigned(agent, newer) != Some(addons)) => {}
            () = work => {}
        }
        // What is finished stays true of its revision, whoever applies the next.
        agent.board.post(|posts| drop(posts.addons.take_if(|report| report.left > 0)));
    }
}

/// Never from disk: an old copy would undo what another controller has applied since.
fn assigned<'a>(agent: &Agent, inbox: &'a Inbox) -> Option<&'a Addons> {
    match &inbox.delivery.as_ref()?.assignment.setup {
        Pending::Ready(setup) if inbox.fresh && !inbox.disowned && !agent.record().removed => {
            Some(&setup.addons).filter(|addons| !addons.objects.is_empty())
        }
        _ => None,
    }
}

/// Ends once all is in place. No object holds up another, so their order need not be right.
async fn deploy(agent: &Agent, subject: &Subject, addons: &Addons) {
    let mut api = Api::new(&agent.root, subject);
    let mut left: Vec<_> = addons.objects.iter().map(|object| (object, None)).collect();
    let mut backoff = Backoff::default();
    loop {
        let mut applier = Applier::default();
        let charts_left = left.iter().any(|(object, _)| object.chart.is_some());
        let (mut still_left, mut unfinished) = (Vec::new(), Vec::new());
        let mut bootstrap: Option<&str> = None;
        let before = left.len();
        for (object, mut path) in left {
            let progress = match bootstrap {
                // k0s installs one chart at a time, and waits for its pods.
                Some(first) if object.chart == Some(ChartTurn::Ordinary) => {
                    Progress::Waiting(format!("it comes after {first}"))
                }
                _ => advance(&mut applier, &mut api, object, &mut path, charts_left).await,
            };
            let (failed, reason) = match progress {
                Progress::Done => continue,
                Progress::Waiting(reason) => (false, reason),
                Progress::Failed(reason) => (true, reason),
            };
            if object.chart == Some(ChartTurn::Bootstrap) {
                bootstrap = bootstrap.or(Some(&object.title));
            }
            let entry = UnfinishedAddon { name: object.title.clone(), failed, reason: hide(object, reason) };
            let failures = unfinished.partition_point(|earlier: &UnfinishedAddon| earlier.failed);
            unfinished.insert(if failed { failures } else { unfinished.len() }, entry);
            still_left.push((object, path));
        }
        left = still_left;
        unfinished.truncate(AddonReport::MOST_LISTED);
        let report = AddonReport { revision: addons.revision, left: left.len() as u32, unfinished };
        agent.board.post(|posts| posts.addons = Some(report));
        if left.is_empty() {
            return;
        }
        if left.len() < before {
            backoff.reset();
        }
        tokio::time::sleep(backoff.next(LONGEST_PAUSE)).await;
    }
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
            *path = applier.apply(api, object).await?;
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
    outcome.await.unwrap_or_else(|error: anyhow::Error| Progress::Failed(format!("{error:#}")))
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
