//! Puts this release's agents beside the earlier ones, which user-data in the field still names.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use muster_common::digest::Sha256;
use muster_common::distro::Arch;

use crate::artifacts::Shelf;

const BUILT_IN: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/muster-agent"));

/// Files named `muster-agent-<arch>` in `more` add to the built-in agent, or replace it.
pub async fn stock(shelf: &Shelf, more: Option<&Path>) -> Result<BTreeMap<Arch, Sha256>> {
    let mut agents = BTreeMap::new();
    if let Some(dir) = more {
        for arch in Arch::ALL {
            let path = dir.join(format!("muster-agent-{arch}"));
            if path.exists() {
                let shelved = async { shelve(shelf, &std::fs::read(&path)?, *arch).await };
                agents
                    .insert(*arch, shelved.await.with_context(|| format!("cannot use {}", path.display()))?);
            }
        }
        ensure!(!agents.is_empty(), "{} holds no muster-agent-amd64, -arm64 or -arm", dir.display());
    }
    if let Some(arch) = Arch::of_this_build().filter(|arch| !agents.contains_key(arch)) {
        agents.insert(arch, shelve(shelf, BUILT_IN, arch).await.context("cannot store the built-in agent")?);
    }
    Ok(agents)
}

async fn shelve(shelf: &Shelf, agent: &[u8], arch: Arch) -> Result<Sha256> {
    let incoming = shelf.receive(futures_util::stream::iter([anyhow::Ok(agent)])).await?;
    incoming.check_runs_on(arch)?;
    Ok(shelf.keep(incoming).await?.sha256)
}
