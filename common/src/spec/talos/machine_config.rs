//! A person's Talos machine config. muster knows a few of its values, and carries the rest along.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::Invalid;
use crate::digest::Sha256;
use crate::endpoint::Endpoint;
use crate::secret::Secret;
use crate::spec::Problem;
use crate::spec::yaml::{self, Node, parse_bool};

/// Where a value is: in the main document, or since Talos 1.14 in one of its own kind.
#[derive(Clone, Copy)]
struct Place {
    main: &'static [&'static str],
    kind: &'static str,
    own: &'static [&'static str],
}

const ENDPOINT: Place =
    Place { main: &["cluster", "controlPlane", "endpoint"], kind: "KubeClusterConfig", own: &["endpoint"] };
const API_NAMES: Place = Place {
    main: &["cluster", "apiServer", "certSANs"],
    kind: "KubeAPIServerConfig",
    own: &["certExtraSANs"],
};
const API_PORT: Place = Place {
    main: &["cluster", "controlPlane", "localAPIServerPort"],
    kind: "KubeAPIServerConfig",
    own: &["apiPort"],
};
const KUBESPAN: Place =
    Place { main: &["machine", "network", "kubespan", "enabled"], kind: "KubeSpanConfig", own: &["enabled"] };
const MACHINE_NAMES: &[&str] = &["machine", "certSANs"];

/// It has no `Debug`, and no error of it quotes a value.
pub struct MachineConfig {
    text: Secret,
    documents: Vec<Node>,
    main: usize,
}

/// Digests of the secrets that all configs of one cluster share.
pub struct ClusterIdentity([Option<Sha256>; 2]);

impl ClusterIdentity {
    /// One of them is enough, since `talosctl rotate-ca` changes the other.
    pub fn matches(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).any(|(one, other)| one.is_some() && one == other)
    }
}

impl MachineConfig {
    pub fn read(bytes: &[u8]) -> Result<Self, Invalid> {
        let unreadable = |problem: Problem| Invalid(format!("line {}: {}", problem.line, problem.message));
        let text =
            crate::text::decode(bytes).map_err(|(line, cause)| Invalid(format!("line {line}: {cause}")))?;
        let text = text.replace("\r\n", "\n").replace("\n\u{feff}", "\n");
        let documents = yaml::parse_manifests(text.as_bytes()).map_err(unreadable)?;
        let mains: Vec<_> =
            (0..documents.len()).filter(|at| documents[*at].at(&["machine"]).is_some()).collect();
        let [main] = mains[..] else {
            return Err(Invalid(format!(
                "{} of its documents have `machine:`, and one must; give controlplane.yaml or worker.yaml from \
                 `talosctl gen config`",
                mains.len()
            )));
        };
        let config = Self { text: Secret::new(text), documents, main };
        if config.main().text_at(&["machine", "ca", "crt"]).is_none_or(str::is_empty) {
            return Err(Invalid(
                "it has no `machine.ca.crt`; give a whole machine config, not a patch".to_owned(),
            ));
        }
        config.endpoint_url()?;
        Ok(config)
    }

    /// As written, in UTF-8 with Unix line ends.
    pub fn text(&self) -> &Secret {
        &self.text
    }

    pub fn machine_type(&self) -> &str {
        self.main().text_at(&["machine", "type"]).unwrap_or_default()
    }

    pub fn is_control_plane(&self) -> bool {
        self.machine_type() == "controlplane"
    }

    pub fn identity(&self) -> ClusterIdentity {
        let digest = |keys| self.main().text_at(keys).filter(|text| !text.is_empty()).map(Sha256::of);
        ClusterIdentity([digest(&["machine", "ca", "crt"][..]), digest(&["machine", "token"][..])])
    }

    /// The CA of the Kubernetes API, in PEM. Only a control plane's config is sure to have it.
    pub fn kubernetes_ca(&self) -> Option<Vec<u8>> {
        match self.of_kind("KubeAPIServerCAConfig") {
            Some(at) => Some(self.documents[at].text_at(&["issuingCA", "cert"])?.into()),
            None => {
                let encoded: String =
                    self.main().text_at(&["cluster", "ca", "crt"])?.split_whitespace().collect();
                STANDARD.decode(encoded).ok()
            }
        }
    }

    /// Where the API listens on a control-plane machine itself.
    pub fn api_port(&self) -> u16 {
        self.value(API_PORT).and_then(|port| port.parse().ok()).filter(|port| *port != 0).unwrap_or(6443)
    }

    /// `endpoint`, on the port of this config's endpoint unless it names its own.
    pub fn on_its_port(&self, endpoint: &Endpoint) -> Endpoint {
        endpoint.or_port(self.endpoint_url().ok().and_then(|url| url.port).unwrap_or(443))
    }

    pub(super) fn runs_pods_on_control_plane(&self) -> bool {
        match self.of_kind("KubeNodeConfig") {
            Some(at) => self.documents[at].at(&["taints", "node-role.kubernetes.io/control-plane"]).is_none(),
            None => ["allowSchedulingOnControlPlanes", "allowSchedulingOnMasters"]
                .iter()
                .any(|key| self.main().text_at(&["cluster", key]).and_then(parse_bool) == Some(true)),
        }
    }

    pub(super) fn flannel_port(&self) -> Option<u16> {
        const USUAL: u16 = 4789;
        if let Some(at) = self.of_kind("KubeFlannelCNIConfig") {
            let port = self.documents[at].text_at(&["backendPort"]).and_then(|port| port.parse().ok());
            return port.or(Some(USUAL));
        }
        let cni = self.main().text_at(&["cluster", "network", "cni", "name"]).unwrap_or("flannel");
        (cni == "flannel" && self.of_kind("KubeNetworkConfig").is_none()).then_some(USUAL)
    }

    pub(super) fn uses_kubespan(&self) -> bool {
        self.value(KUBESPAN).and_then(parse_bool) == Some(true)
    }

    /// Points the config at `endpoint`. `own` is the address of the one machine that it is for, if that is known.
    pub fn rewritten(mut self, endpoint: &Endpoint, own: Option<&Endpoint>) -> Result<Secret, Invalid> {
        let Url { scheme, port, rest } = self.endpoint_url()?;
        let url =
            format!("{scheme}://{}{rest}", port.map_or(endpoint.clone(), |port| endpoint.or_port(port)));
        self.change(self.locate(ENDPOINT), |document, keys| document.with_text(keys, &url))?;
        // A worker must not be able to pass for the endpoint.
        let shared = self.is_control_plane().then_some(endpoint);
        let names: Vec<_> = shared.into_iter().chain(own).map(Endpoint::host).collect();
        self.change((self.main, MACHINE_NAMES), |document, keys| document.with_items(keys, &names))?;
        if self.is_control_plane() {
            self.change(self.locate(API_NAMES), |document, keys| document.with_items(keys, &names))?;
        }
        Ok(Secret::new(self.documents.iter().map(Node::to_yaml).collect::<Vec<_>>().join("---\n")))
    }

    fn change(
        &mut self,
        (at, keys): (usize, &[&str]),
        how: impl Fn(&Node, &[&str]) -> Option<Node>,
    ) -> Result<(), Invalid> {
        let misshapen =
            || Invalid(format!("`{}` does not have the form that Talos gives it", keys.join(".")));
        self.documents[at] = how(&self.documents[at], keys).ok_or_else(misshapen)?;
        Ok(())
    }

    fn main(&self) -> &Node {
        &self.documents[self.main]
    }

    fn of_kind(&self, kind: &str) -> Option<usize> {
        self.documents.iter().position(|document| document.text_at(&["kind"]) == Some(kind))
    }

    /// Talos refuses a value in the main document once there is one of its own kind.
    fn locate(&self, place: Place) -> (usize, &'static [&'static str]) {
        self.of_kind(place.kind).map_or((self.main, place.main), |at| (at, place.own))
    }

    fn value(&self, place: Place) -> Option<&str> {
        let (at, keys) = self.locate(place);
        self.documents[at].text_at(keys)
    }

    fn endpoint_url(&self) -> Result<Url, Invalid> {
        self.value(ENDPOINT).and_then(Url::split).ok_or_else(|| {
            Invalid(
                "it needs a URL such as https://example.com:6443 in `cluster.controlPlane.endpoint`, or in the \
                 `endpoint` of a KubeClusterConfig"
                    .to_owned(),
            )
        })
    }
}

/// All of a URL but its host, which may be any placeholder.
struct Url {
    scheme: String,
    port: Option<u16>,
    rest: String,
}

impl Url {
    fn split(text: &str) -> Option<Self> {
        let (scheme, after) = text.split_once("://")?;
        let (authority, rest) = after.split_at(after.find(['/', '?', '#']).unwrap_or(after.len()));
        let port = match authority.rsplit_once(':') {
            Some((_, port)) if !authority.ends_with(']') => Some(port.parse().ok()?),
            _ => None,
        };
        Some(Self { scheme: scheme.to_owned(), port, rest: rest.to_owned() })
    }
}
