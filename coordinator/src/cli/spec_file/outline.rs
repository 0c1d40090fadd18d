//! `validate -o json`: what a program that makes the machines must know of a spec. It holds no secret.

use anyhow::Result;
use muster_common::digest::Sha256;
use muster_common::distro::{Distro, Role};
use muster_common::ids::{ClusterName, PoolName};
use muster_common::spec::Spec;
use serde::Serialize;
use serde_json::Value;

use crate::fleet::ApplyRequest;

#[derive(Serialize)]
pub struct Outline<'a> {
    name: &'a ClusterName,
    distro: Distro,
    /// Of the spec's meaning and of every file that it names.
    digest: Sha256,
    pools: Vec<PoolOutline<'a>>,
}

#[derive(Serialize)]
struct PoolOutline<'a> {
    name: &'a PoolName,
    role: Role,
    count: Option<u32>,
    #[serde(rename = "setsNodeIP")]
    sets_node_ip: bool,
    /// The cluster's `host.volumes`, then the pool's.
    volumes: Vec<Value>,
}

impl<'a> Outline<'a> {
    pub fn of(spec: &'a Spec, request: &ApplyRequest) -> Result<Self> {
        let digest = Sha256::of(serde_json::to_vec(&(spec, &request.sources, &request.archives))?);
        let pools = spec.pools.iter().map(|(name, pool)| {
            let volumes = spec.host.volumes.iter().chain(&pool.host.volumes).map(serde_json::to_value);
            Ok(PoolOutline {
                name,
                role: pool.role,
                count: pool.seats(),
                sets_node_ip: spec.node_ip.is_some() || pool.node_ip.is_some(),
                volumes: volumes.collect::<Result<_, _>>()?,
            })
        });
        Ok(Self { name: &spec.name, distro: spec.distro, digest, pools: pools.collect::<Result<_>>()? })
    }
}
