//! `hooks.backup`: once `before` has begun, `after` runs, even if the agent is cut off in between.

use anyhow::{Result, bail};
use muster_common::wire::{Assignment, Pending, Reason};

use crate::agent::{Agent, Inbox};
use crate::link::Link;
use crate::node::run_hook;

/// On disk while `after` is owed.
const NOTE: &str = "backup-after.json";

/// Runs `work` between the hooks. The caller holds `link.backing_up`.
pub async fn around<T>(
    agent: &Agent,
    link: &Link,
    assignment: &Assignment,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let hook = match &assignment.setup {
        Pending::Ready(setup) => &setup.host.hooks.backup,
        Pending::Awaited(reason) => bail!("this node's backup hooks are not known yet: {}", reason.cause),
    };
    catch_up(agent, link, assignment).await;
    if !hook.after.is_empty() {
        agent.store.save(NOTE, &serde_json::json!({}))?;
    }
    let before = run_hook(agent, link, assignment, "backup.before", |hooks| &hooks.backup.before);
    let outcome = match Box::pin(before).await {
        Ok(()) => work.await,
        Err(error) => Err(error),
    };
    // Whatever happened, since it may have to undo what `before` did.
    let closed = after(agent, link, assignment).await;
    outcome.and_then(|outcome| closed.map(|()| outcome))
}

/// Runs the `after` that an earlier run of the agent owes, as soon as the hooks are known.
pub async fn finish_interrupted(agent: &Agent, link: &Link) {
    if !agent.store.path(NOTE).exists() {
        return;
    }
    let usable = |inbox: &Inbox| {
        let delivery = inbox.delivery.clone().filter(|_| !inbox.disowned)?;
        matches!(delivery.assignment.setup, Pending::Ready(_)).then_some(delivery)
    };
    let mut inbox = agent.inbox.subscribe();
    let delivery =
        inbox.wait_for(|inbox| usable(inbox).is_some()).await.ok().and_then(|inbox| usable(&inbox));
    if let Some(delivery) = delivery {
        let _alone = link.backing_up.lock().await;
        catch_up(agent, link, &delivery.assignment).await;
    }
}

/// It gets one try: a reboot may have left it nothing to undo, and its failure must not bar every later backup.
async fn catch_up(agent: &Agent, link: &Link, assignment: &Assignment) {
    if agent.store.path(NOTE).exists()
        && let Err(error) = after(agent, link, assignment).await
    {
        agent.board.alert(&Reason::new(format!("after a backup that was cut off: {error:#}")));
    }
}

async fn after(agent: &Agent, link: &Link, assignment: &Assignment) -> Result<()> {
    let ran = Box::pin(run_hook(agent, link, assignment, "backup.after", |hooks| &hooks.backup.after)).await;
    ran.and(agent.store.remove(NOTE))
}
