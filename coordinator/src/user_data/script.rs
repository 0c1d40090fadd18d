//! The scripts that install the agent: one downloads it, and one brings it along.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use muster_common::digest::Sha256;
use muster_common::distro::Arch;
use muster_common::endpoint::CoordinatorUrl;
use muster_common::secret::Secret;
use muster_common::token::EnrollmentToken;

use crate::error::{Error, Result};
use crate::store::TokenTerms;

/// Each statement ends in `;` and none holds a single quote, so its lines also work as one.
const DOWNLOADING: &str = include_str!("../../../images/user-data/install.sh");
const EMBEDDED: &str = include_str!("../../../images/user-data/embedded.sh");

/// Every part has a type that admits no shell syntax.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ingredients {
    /// `cluster/pool`.
    pub pool: String,
    pub urls: Vec<CoordinatorUrl>,
    pub proxy: Option<Secret>,
    pub ca: Sha256,
    pub agents: BTreeMap<Arch, Sha256>,
    pub token: EnrollmentToken,
}

pub struct EmbeddedAgent {
    pub arch: Arch,
    pub digest: Sha256,
    pub bytes: Vec<u8>,
}

pub fn script(ingredients: &Ingredients) -> Secret {
    let mut script = DOWNLOADING.to_owned();
    for arch in Arch::ALL {
        let digest = ingredients.agents.get(arch).map(Sha256::to_string);
        script = script.replace(&format!("@{arch}@"), &digest.unwrap_or_default());
    }
    Secret::new(ingredients.fill_in(&script))
}

impl Ingredients {
    /// From a stored script of any release, which is the only place where a token's secret is kept.
    pub fn read(script: &Secret, pool: String, terms: &TokenTerms) -> Option<Self> {
        let between = |start: &str, end: char| script.expose().split_once(start)?.1.split(end).next();
        let agents = Arch::ALL.iter().filter_map(|&arch| {
            Some((arch, between(&format!("{}) sum=\"", machine_pattern(arch)), '"')?.parse().ok()?))
        });
        Some(Self {
            pool,
            urls: terms.urls.clone(),
            proxy: terms.proxy.clone(),
            ca: between(" --ca-sha256 ", ' ')?.parse().ok()?,
            agents: agents.collect(),
            token: between("\necho ", ' ')?.parse().ok()?,
        })
    }

    /// Without a wish, the first that there is of amd64, arm64 and arm.
    pub fn agent_for(&self, wanted: Option<Arch>) -> Result<(Arch, Sha256)> {
        let found = self.agents.iter().find(|(arch, _)| wanted.is_none_or(|wanted| wanted == **arch));
        found.map(|(arch, digest)| (*arch, *digest)).ok_or_else(|| {
            let (arch, id) = (wanted.unwrap_or(Arch::Amd64), &self.token.id);
            Error::conflict(format!(
                "there is no agent for {arch}: put muster-agent-{arch} in the coordinator's --agent-dir and restart \
                 it. Then, if `muster get tokens` lists {id}, which is older, revoke that"
            ))
        })
    }

    fn fill_in(&self, template: &str) -> String {
        let each_url =
            |word: fn(&CoordinatorUrl) -> String| self.urls.iter().map(word).collect::<Vec<_>>().join(" ");
        template
            .replace("@POOL@", &self.pool)
            .replace("@HOSTS@", &each_url(|url| format!("\"{}\"", url.0.or_port(url.port()))))
            .replace("@URLS@", &each_url(|url| format!("--url \"{url}\"")))
            .replace("@CA@", &self.ca.to_string())
            .replace("@TOKEN@", self.token.to_secret().expose())
            // Last, since its `@` and host could look like a placeholder.
            .replace("@PROXY@", self.proxy.as_ref().map_or("", Secret::expose))
    }
}

impl EmbeddedAgent {
    pub(super) fn script_with_it_inside(&self, ingredients: &Ingredients) -> String {
        let encoded = base64_lines(&self.bytes);
        self.script(ingredients, &format!("base64 -d <<'END_OF_AGENT'\n{encoded}END_OF_AGENT"))
    }

    pub(super) fn script_with_it_at(&self, ingredients: &Ingredients, path: &str) -> String {
        self.script(ingredients, &format!("cat {path}"))
    }

    fn script(&self, ingredients: &Ingredients, print_agent: &str) -> String {
        let template = EMBEDDED
            .replace("@ARCH@", self.arch.as_str())
            .replace("@SUM@", &self.digest.to_string())
            .replace("@AGENT@", print_agent);
        ingredients.fill_in(&template)
    }
}

/// How the downloading script matches what `uname -m` says.
fn machine_pattern(arch: Arch) -> &'static str {
    match arch {
        Arch::Amd64 => "x86_64|amd64",
        Arch::Arm64 => "aarch64|arm64",
        Arch::Arm => "arm*",
    }
}

/// In lines of 76 characters, as MIME asks.
pub(super) fn base64_lines(bytes: &[u8]) -> String {
    bytes.chunks(57).map(|chunk| STANDARD.encode(chunk) + "\n").collect()
}
