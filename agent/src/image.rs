//! `muster-agent prepare-image`: taking from a machine all that its clones must not share.

pub mod baked;

use anyhow::{Context, Result, bail, ensure};
use muster_common::image::{FALLBACK_MACHINE_ID, MACHINE_ID, cluster_state};
use muster_common::wire::Identity;

use crate::host::hostname;
use crate::host::scripts;
use crate::init::{AGENT_SERVICE, Service};
use crate::state::{self, Record, Store};
use crate::system::{Root, fs};

/// Returns what to tell the person who asked.
pub async fn prepare(root: &Root) -> Result<String> {
    let store = Store::open(root)?;
    refuse_a_node(root, &store)?;
    // An image may be built in a root that no init system runs.
    let service = Service::new(root, AGENT_SERVICE).ok().filter(Service::is_defined);
    if let Some(service) = &service {
        service.stop().await?;
    }
    let _lock = store.lock()?;
    // The agent may have started the distro before it stopped.
    if let Err(refusal) = refuse_a_node(root, &store) {
        drop(_lock);
        if let Some(service) = &service {
            service.start().await?;
        }
        return Err(refusal);
    }

    let identity: Option<Identity> = store.load(state::IDENTITY)?;
    if identity.is_some() {
        store.remove(state::TOKEN)?;
    }
    let enrolls_by_itself = store.path(state::TOKEN).exists();
    if !enrolls_by_itself {
        service.iter().try_for_each(|service| service.set_enabled(false))?;
        store.remove(state::CONFIG)?;
    }
    store.forget_node()?;
    // Each clone runs the scripts for itself, and their logs may hold secrets.
    scripts::forget_hooks(&store)?;
    for folder in ["run", "downloads"] {
        fs::list(&store.path(folder))?.iter().try_for_each(|file| fs::remove(file))?;
    }
    if root.at(MACHINE_ID).exists() {
        fs::ensure(&root.at(MACHINE_ID), b"", 0o444).context("cannot empty the machine id")?;
    }
    // It would keep cloud-init from naming each clone.
    fs::remove(&root.at(hostname::CLOUD_INIT))?;
    let fallback = root.at(FALLBACK_MACHINE_ID);
    if !fallback.is_symlink() {
        fs::remove(&fallback)?;
    }

    let first_boot = if enrolls_by_itself {
        "The image keeps its enrollment token, and each clone enrolls with a key of its own."
    } else {
        "Each clone needs user-data, and then enrolls with a key of its own."
    };
    let earlier = identity.map(|node| {
        format!(
            "\nThis machine was the node {0}: run `muster node remove {0}`. Files that its spec wrote are still here.",
            node.name
        )
    });
    Ok(format!("ready to be cloned; power it off now. {first_boot}{}", earlier.unwrap_or_default()))
}

/// Clones would hold the cluster's keys and this node's place in it, and nothing here may delete those.
fn refuse_a_node(root: &Root, store: &Store) -> Result<()> {
    let record: Record = store.load(state::RECORD)?.unwrap_or_default();
    let instead = "Nothing was changed; make the image from a machine that has never run it";
    if let Some(life) = record.life {
        bail!("this machine holds a cluster's {} state. {instead}", life.distro);
    }
    for (distro, trace) in cluster_state() {
        ensure!(!root.at(&trace).exists(), "{trace} is a cluster's {distro} state. {instead}");
    }
    Ok(())
}
