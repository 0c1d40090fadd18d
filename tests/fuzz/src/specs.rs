//! A spec, from its bytes to a node's setup; also a bare `host:` section and a Talos machine's config.

use muster_common::ids::NodeId;
use muster_common::secret::Content;
use muster_common::spec::talos::{self, MachineConfig};
use muster_common::spec::{self, Blueprint, NodeView, Reading, Severity, Source};
use muster_common::wire::Facts;

use crate::{Target, assert_printable, assert_survives_json, file, messages};

pub const TARGET: Target = Target { name: "specs", seeds, check };

const MACHINE_CONFIG: &str = "released/0.1.0/specs/talos-control.yaml";

fn seeds() -> Vec<Vec<u8>> {
    let specs = ["released/0.1.0/specs/everything.yaml", "released/0.1.0/specs/talos.yaml", MACHINE_CONFIG];
    specs.into_iter().chain(["fuzz/seeds/k0s.yaml", "fuzz/seeds/host.yaml"]).map(file).collect()
}

fn source(_: &str) -> Result<Source, String> {
    Ok(Source::File(Content(file(MACHINE_CONFIG))))
}

/// It is accepted, or says why not.
fn verdict<T>(reading: Reading<T>) -> Option<T> {
    reading.problems.iter().for_each(|problem| assert_printable(&problem.describe("f")));
    assert_eq!(reading.spec.is_none(), reading.problems.iter().any(|it| it.severity == Severity::Error));
    reading.spec
}

fn check(input: &[u8]) -> bool {
    let facts = messages::facts();
    let host = verdict(spec::read_host(input, &mut source));
    if let Some(Ok(host)) = host.as_ref().map(|host| host.resolve(&facts, &Default::default())) {
        assert_survives_json(&host);
    }
    let talos = talos::read(input, &[], &mut source).and_then(|(reading, _)| verdict(reading));
    talos.iter().for_each(assert_survives_json);
    cluster(input, &facts) | machine_config(input) | host.is_some() | talos.is_some()
}

fn cluster(input: &[u8], facts: &Facts) -> bool {
    let (reading, sources) = spec::read(input, &mut source);
    let Some(spec) = verdict(reading) else { return false };
    if let Ok(text) = str::from_utf8(input)
        && !text.contains(['\r', '\u{feff}'])
    {
        let saved_on_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(spec::read(saved_on_windows.as_bytes(), &mut source).0.spec.as_ref(), Some(&spec));
    }
    let blueprint = Blueprint { spec, sources, version: "v1.34.3+k0s.0".parse().expect("it is a release") };
    assert_survives_json(&blueprint);
    blueprint.spec.needed_ports();
    blueprint.addons().iter().for_each(assert_survives_json);
    let (id, name) = (NodeId::random(), "spare".parse().expect("it is a name"));
    for pool in blueprint.spec.pools.keys() {
        match blueprint.resolve(NodeView { id: &id, name: &name, pool, vars: &Default::default(), facts }) {
            Ok(resolved) => assert_survives_json(&resolved.setup),
            Err(reason) => assert_printable(&reason.cause),
        }
    }
    true
}

fn machine_config(input: &[u8]) -> bool {
    let Ok(config) = MachineConfig::read(input) else { return false };
    let (ca, endpoint) = (config.kubernetes_ca(), "192.0.2.1".parse().expect("it is an address"));
    let kind = config.machine_type().to_owned();
    if let Ok(text) = config.rewritten(&endpoint, Some(&endpoint)) {
        let again = MachineConfig::read(text.expose().as_bytes()).expect("it is still a config");
        assert_eq!((again.machine_type(), again.kubernetes_ca()), (&*kind, ca));
    }
    true
}
