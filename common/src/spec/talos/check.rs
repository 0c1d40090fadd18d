//! Rules about a Talos cluster's pools and their machine configs.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};

use serde_json::Value;

use super::{MachineConfig, TalosPool, TalosSpec};
use crate::distro::Role;
use crate::endpoint::Endpoint;
use crate::ids::PoolName;
use crate::secret::Secret;
use crate::spec::problem::{Path, Problems};
use crate::spec::sources::{Gatherer, Source};
use crate::spec::yaml::{Decimals, Node};
use crate::spec::{Pool, Spec, ports};

/// Names each field that only k3s and k0s have. `None` if there was one.
pub(super) fn refuse_foreign_fields(root: &Node, problems: &Problems<'_>) -> Option<()> {
    let document = root.to_json(Decimals::KeptAsText);
    let is_pools = |(key, _): &(&String, &Value)| key.eq_ignore_ascii_case("pools");
    let pools = document.as_object()?.iter().find(is_pools).and_then(|(_, pools)| pools.as_object());
    let mut found = foreign::<Spec, TalosSpec>(&Path::default(), &document);
    for (name, pool) in pools.into_iter().flatten() {
        found.extend(foreign::<Pool, TalosPool>(&Path::of("pools").key(name), pool));
    }
    for (path, field) in &found {
        let instead = match &**field {
            "version" => "the machine config and the image set the versions",
            "rollout" => "`talosctl upgrade` and `talosctl apply-config` change its machines",
            "backup" => "`talosctl etcd snapshot` takes a backup",
            "founding" => "one `talosctl bootstrap` founds the cluster",
            "enrollment" | "removeAfterOffline" => {
                "`count` and `addresses` limit who gets the machine config"
            }
            _ => "set it in the machine config",
        };
        problems.error(path, format!("does not apply to Talos, which runs no agent; {instead}"));
    }
    found.is_empty().then_some(())
}

fn foreign<Theirs: serde::de::DeserializeOwned, Ours: serde::de::DeserializeOwned>(
    path: &Path,
    written: &Value,
) -> Vec<(Path, String)> {
    let (theirs, ours) = (fields_of::<Theirs>(), fields_of::<Ours>());
    let is_written = |field: &str| {
        written.as_object().is_some_and(|map| map.keys().any(|key| key.eq_ignore_ascii_case(field)))
    };
    let found = theirs.iter().filter(|field| !ours.contains(field) && is_written(field));
    found.map(|field| (path.key(field), (*field).to_owned())).collect()
}

/// Asks serde, so that a field which the others gain is refused here too.
fn fields_of<T: serde::de::DeserializeOwned>() -> &'static [&'static str] {
    use serde::de::value::Error;
    use serde::de::{Deserializer, Error as _, Visitor};

    struct Asker<'a>(&'a mut &'static [&'static str]);

    impl<'de> Deserializer<'de> for Asker<'_> {
        type Error = Error;

        fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
            Err(Error::custom("only the names were wanted"))
        }

        fn deserialize_struct<V: Visitor<'de>>(
            self,
            _: &'static str,
            fields: &'static [&'static str],
            visitor: V,
        ) -> Result<V::Value, Error> {
            *self.0 = fields;
            self.deserialize_any(visitor)
        }

        serde::forward_to_deserialize_any! {
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
            newtype_struct seq tuple tuple_struct map enum identifier ignored_any
        }
    }

    let mut fields = &[][..];
    let _ = T::deserialize(Asker(&mut fields));
    fields
}

/// Returns the text of each config that could be read.
pub(super) fn check(
    spec: &TalosSpec,
    gatherer: &mut Gatherer<'_>,
    problems: &Problems<'_>,
) -> BTreeMap<PoolName, Secret> {
    ports::check_extra(&spec.ports, problems);
    check_control_plane(spec, problems);
    let (mut configs, mut listed) = (BTreeMap::<_, MachineConfig>::new(), Vec::new());
    for (name, pool) in &spec.pools {
        let path = Path::of("pools").key(name);
        check_seats(spec, pool, &path, problems);
        for (index, address) in pool.addresses.iter().enumerate() {
            if let Some(cause) = fault_of(address, &listed) {
                problems.error(&path.key("addresses").index(index), cause);
            }
            listed.push(address);
        }
        let path = path.key("machineConfig");
        let config = match read_config(spec, pool, gatherer) {
            Ok(config) => config,
            Err(cause) => {
                problems.error(&path, cause);
                continue;
            }
        };
        if let Some((other, _)) =
            configs.iter().find(|(_, other)| !other.identity().matches(&config.identity()))
        {
            problems.error(
                &path,
                format!(
                    "it has other secrets than that of pool {other}; make both with one `talosctl gen config`"
                ),
            );
        }
        if pool.role.is_controller() && pool.role.runs_pods() != config.runs_pods_on_control_plane() {
            let (does, role) = if pool.role.runs_pods() {
                ("keeps pods off", "controller")
            } else {
                ("lets pods onto", "controller+worker")
            };
            problems.warn(
                &path,
                format!("it {does} the control plane, as role `{role}` would say; the config decides"),
            );
        }
        configs.insert(name.clone(), config);
    }
    configs.into_iter().map(|(name, config)| (name, config.text().clone())).collect()
}

fn check_control_plane(spec: &TalosSpec, problems: &Problems<'_>) {
    let pools = Path::of("pools");
    match spec.controller_seats() {
        0 => problems.error(
            &pools,
            "no controller: give a pool the role single, controller or controller+worker, and a count",
        ),
        2.. if spec.endpoint.is_none() && spec.rewrite_endpoint => problems.warn(
            &pools,
            "without `endpoint`, every machine is pointed at the first controller, and none can join once that is gone",
        ),
        _ => {}
    }
    if spec.endpoint.as_ref().and_then(Endpoint::ip).is_some_and(|ip| !is_a_machines(ip)) {
        problems.error(&Path::of("endpoint"), NO_MACHINE);
    }
}

fn check_seats(spec: &TalosSpec, pool: &TalosPool, path: &Path, problems: &Problems<'_>) {
    if pool.role == Role::Single && (pool.seats() != 1 || spec.pools.len() > 1) {
        problems.error(
            &path.key("role"),
            "`single` is a cluster of one node; use `controller+worker` to have more",
        );
    } else if pool.role != Role::Single && pool.count.is_none() {
        problems.error(
            path,
            "a Talos pool needs a `count`, since whoever takes a seat gets the cluster's secrets",
        );
    } else if pool.addresses.len() > pool.seats() as usize {
        let (listed, seats) = (pool.addresses.len(), pool.seats());
        problems.error(&path.key("addresses"), format!("{listed} addresses, but `count` is {seats}"));
    }
}

const NO_MACHINE: &str =
    "this is a link-local, multicast or unspecified address, at which no machine is reached";

fn is_a_machines(ip: IpAddr) -> bool {
    let link_local = match ip.to_canonical() {
        IpAddr::V4(ip) => ip.is_link_local() || ip == Ipv4Addr::BROADCAST,
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    };
    !(link_local || ip.is_multicast() || ip.is_unspecified())
}

fn fault_of(address: &Endpoint, earlier: &[&Endpoint]) -> Option<String> {
    if address.port.is_some() {
        Some("a machine's address has no port".to_owned())
    } else if address.ip().is_some_and(|ip| !is_a_machines(ip)) {
        Some(NO_MACHINE.to_owned())
    } else {
        earlier.contains(&address).then(|| format!("{address} is listed twice"))
    }
}

fn read_config(
    spec: &TalosSpec,
    pool: &TalosPool,
    gatherer: &mut Gatherer<'_>,
) -> Result<MachineConfig, String> {
    // An error would quote it as a path.
    if pool.machine_config.is_empty() || pool.machine_config.contains(['\n', '{']) {
        return Err("expected the name of a file, since a machine config holds secrets".to_owned());
    }
    let Source::File(content) = gatherer.gather(&pool.machine_config)? else {
        return Err("expected a file, found a folder".to_owned());
    };
    let read = || MachineConfig::read(&content.0).map_err(|cause| cause.0);
    let config = read()?;
    match (config.machine_type(), pool.role.is_controller()) {
        ("controlplane", true) | ("worker" | "join", false) => {}
        ("init", _) => {
            return Err("each machine of `type: init` would found a cluster; write `controlplane`".to_owned());
        }
        (_, controller) => {
            let wanted = if controller { "controlplane" } else { "worker" };
            return Err(format!("role `{}` needs a config whose `machine.type` is {wanted}", pool.role));
        }
    }
    if config.is_control_plane() && config.kubernetes_ca().is_none_or(|pem| pem.is_empty()) {
        return Err("it has no Kubernetes CA in `cluster.ca.crt` or a KubeAPIServerCAConfig".to_owned());
    }
    if spec.rewrite_endpoint {
        let trial = Endpoint::from(IpAddr::V4(Ipv4Addr::LOCALHOST));
        read()?.rewritten(&trial, Some(&trial)).map_err(|cause| cause.0)?;
    }
    Ok(config)
}
