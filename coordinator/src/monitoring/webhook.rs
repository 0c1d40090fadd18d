//! Which events go to the operator's webhook, and in what form.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use muster_common::ids::{ClusterName, NodeName};
use serde_json::json;
use tokio::sync::mpsc;

use super::delivery::Receiver;
use crate::store::{Event, EventKind};

const LONGEST_QUEUE: usize = 1000;
/// An agent keeps trying, and each try may fail anew.
const FAILURE_IS_NEWS_AFTER: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// POST here when a cluster becomes ready, and when a node fails or goes offline
    #[arg(long, env = "MUSTER_WEBHOOK_URL", value_name = "URL", hide_env_values = true)]
    webhook_url: Option<String>,
    /// Sign each body with HMAC-SHA256 under this secret, in the header Muster-Signature
    #[arg(long, env = "MUSTER_WEBHOOK_SECRET", value_name = "TEXT", hide_env_values = true)]
    webhook_secret: Option<String>,
}

impl std::fmt::Debug for Options {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Options").finish_non_exhaustive()
    }
}

/// Since the coordinator started.
#[derive(Default)]
pub struct Tally {
    pub delivered: AtomicU64,
    /// Given up on, or met by a full queue.
    pub lost: AtomicU64,
    pub failed_tries: AtomicU64,
}

type Subject = (Option<ClusterName>, Option<NodeName>);

pub struct Webhook {
    pub tally: Arc<Tally>,
    queue: mpsc::Sender<String>,
    /// What was last told of each node that has not been ready since.
    failures: Mutex<HashMap<Subject, (String, Instant)>>,
}

impl Webhook {
    pub fn start(options: Options) -> Result<Option<Self>> {
        let [url, secret] =
            [options.webhook_url, options.webhook_secret].map(|it| it.filter(|it| !it.is_empty()));
        let Some(url) = url else {
            ensure!(secret.is_none(), "--webhook-secret needs --webhook-url");
            return Ok(None);
        };
        let (tally, (queue, bodies)) = (Arc::<Tally>::default(), mpsc::channel(LONGEST_QUEUE));
        tokio::spawn(Receiver::new(&url, secret.as_deref(), tally.clone())?.deliver_all(bodies));
        Ok(Some(Self { tally, queue, failures: Mutex::default() }))
    }

    /// For an event that has been committed. It never waits.
    pub fn offer(&self, event: &Event) {
        if self.is_news(event) && self.queue.try_send(body(event)).is_err() {
            self.tally.lost.fetch_add(1, Ordering::Relaxed);
            tracing::warn!("the webhook's queue is full, so a message is lost");
        }
    }

    fn is_news(&self, event: &Event) -> bool {
        let subject = || (event.cluster.clone(), event.node.clone());
        let mut failures = self.failures.lock().expect("no holder panics");
        match event.kind {
            EventKind::ClusterReady | EventKind::NodeOffline => true,
            EventKind::NodeFailed | EventKind::NodeDegraded => {
                failures.retain(|_, (_, at)| at.elapsed() < FAILURE_IS_NEWS_AFTER);
                let is_news = failures.get(&subject()).is_none_or(|(told, _)| *told != event.message);
                failures.extend(is_news.then(|| (subject(), (event.message.clone(), Instant::now()))));
                is_news
            }
            EventKind::NodeReady => {
                failures.remove(&subject());
                false
            }
            _ => false,
        }
    }
}

fn body(event: &Event) -> String {
    let Event { at, cluster, node, kind, message, .. } = event;
    let within = cluster.as_ref().map_or("", ClusterName::as_str);
    let text = match node {
        Some(node) if *kind == EventKind::NodeOffline => {
            format!("node {within}/{node} is offline: {message}")
        }
        Some(node) => format!("node {within}/{node} {message}"),
        None => format!("cluster {within} is {message}"),
    };
    // A chat service would take a node's `<!channel>` or `@all` for a mention.
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('@', "@\u{200b}");
    let id = muster_common::random_text(16);
    json!({"id": id, "at": at, "kind": kind, "cluster": cluster, "node": node, "message": message, "text": text})
        .to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_whose_distro_dies_is_news_once_until_it_has_been_ready() {
        let webhook =
            Webhook { tally: Arc::default(), queue: mpsc::channel(1).0, failures: Mutex::default() };
        let kinds =
            [EventKind::NodeDegraded, EventKind::NodeDegraded, EventKind::NodeReady, EventKind::NodeDegraded];
        assert_eq!(kinds.map(|kind| webhook.is_news(&Event::new(kind, "exits"))), [true, false, false, true]);
    }

    #[test]
    fn a_full_queue_loses_messages_and_holds_nobody_up() {
        let (queue, mut bodies) = mpsc::channel(1);
        let webhook = Webhook { tally: Arc::default(), queue, failures: Mutex::default() };
        for node in ["a", "b"] {
            let event = Event::new(EventKind::NodeOffline, "no report").in_cluster(&"demo".parse().unwrap());
            webhook.offer(&event.on_node(&node.parse().unwrap()));
        }
        assert!(bodies.try_recv().unwrap().contains(r#""text":"node demo/a is offline: no report""#));
        assert_eq!(webhook.tally.lost.load(Ordering::Relaxed), 1);
    }
}
