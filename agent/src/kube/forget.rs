//! Clearing away what nodes have left in the cluster.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hyper::Method;
use muster_common::distro::Distro;
use muster_common::ids::NodeName;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::api::Api;
use super::{Subject, etcd, node_path};
use crate::agent::Agent;
use crate::halt::SOON;
use crate::net::Request;

const PATIENCE: Duration = Duration::from_secs(30);
const NODES: &str = "/api/v1/nodes";
const K0S_CONTROLLERS: &str = "/apis/autopilot.k0sproject.io/v1beta2/controlnodes";

pub async fn forget(
    agent: &Agent,
    subject: &Subject,
    api: &mut Api<'_>,
    node: &NodeName,
    etcd_address: Option<IpAddr>,
) -> Result<()> {
    ensure!(*node != subject.name, "a controller does not clear itself away");
    if let Some(address) = etcd_address
        && let Err(error) = etcd::remove_member(agent, subject.distro, address).await
    {
        // k3s's own way: it removes the member of a Node that is deleted.
        let has_node = api.call::<IgnoredAny>(Request::get(node_path(node))).await?.is_some();
        if subject.distro == Distro::K0s || !has_node {
            return Err(error);
        }
    }
    delete_nodes(api, &[node.to_string()]).await?;
    match subject.distro {
        Distro::K0s => delete(api, format!("{K0S_CONTROLLERS}/{node}")).await,
        Distro::K3s => delete(api, k3s_password(node.as_str())).await,
    }
}

/// A machine that has taken over a name has another password, so those go for every Node.
pub async fn sweep(subject: &Subject, api: &mut Api<'_>, keep: &[NodeName]) -> Result<()> {
    let keep: std::collections::BTreeSet<_> = keep.iter().map(NodeName::as_str).collect();
    let k0s = subject.distro == Distro::K0s;
    let mut nodes = names(api, NODES).await?;
    if k0s {
        for name in names(api, K0S_CONTROLLERS).await?.iter().filter(|name| !keep.contains(name.as_str())) {
            delete(api, format!("{K0S_CONTROLLERS}/{name}")).await?;
        }
    } else {
        for name in &nodes {
            delete(api, k3s_password(name)).await?;
        }
    }
    nodes.retain(|name| !keep.contains(name.as_str()));
    delete_nodes(api, &nodes).await
}

/// Ends when they are gone. k3s keeps a Node until it has cleared up after it, its etcd member included.
async fn delete_nodes(api: &mut Api<'_>, names: &[String]) -> Result<()> {
    for name in names {
        delete(api, format!("{NODES}/{name}")).await?;
    }
    let deadline = Instant::now() + PATIENCE;
    for name in names {
        while api.call::<IgnoredAny>(Request::get(format!("{NODES}/{name}"))).await?.is_some() {
            ensure!(Instant::now() < deadline, "a finalizer keeps the Node {name} from being deleted");
            tokio::time::sleep(SOON).await;
        }
    }
    Ok(())
}

fn k3s_password(node: &str) -> String {
    format!("/api/v1/namespaces/kube-system/secrets/{node}.node-password.k3s")
}

async fn delete(api: &mut Api<'_>, path: String) -> Result<()> {
    api.call::<IgnoredAny>(Request::new(Method::DELETE, path)).await.map(drop)
}

async fn names(api: &mut Api<'_>, collection: &str) -> Result<Vec<String>> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Object {
        metadata: Metadata,
        items: Vec<Object>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Metadata {
        name: String,
        r#continue: String,
    }
    let (mut names, mut token) = (Vec::new(), String::new());
    loop {
        let page = Request::get(format!("{collection}?limit=200&continue={token}"));
        let page: Object = api.call(page).await?.unwrap_or_default();
        names.extend(page.items.into_iter().map(|item| item.metadata.name));
        token = page.metadata.r#continue;
        if token.is_empty() {
            return Ok(names);
        }
    }
}
