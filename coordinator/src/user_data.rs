//! The script that takes a stock machine to a running agent, in each form that platforms accept.

use std::collections::BTreeMap;

use muster_common::digest::Sha256;
use muster_common::distro::Arch;
use muster_common::endpoint::CoordinatorUrl;
use muster_common::secret::Secret;
use muster_common::token::EnrollmentToken;
use serde::{Deserialize, Serialize};

/// Each statement ends in `;` and none holds a single quote, so its lines also work as one.
const TEMPLATE: &str = include_str!("../../images/user-data/install.sh");

/// In every format.
pub const LARGEST: usize = 4096;

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, utoipa::ToSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    /// A POSIX shell script, which cloud-init and tiny-cloud run
    #[default]
    Sh,
    /// The same on one line, to paste into a shell
    OneLiner,
    /// The same as a cloud-config document
    CloudConfig,
    /// For a Talos pool: kernel arguments with the URL of its machine config
    Talos,
    /// For a Talos pool: the machine config itself, secrets included
    TalosConfig,
}

/// Every part has a type that admits no shell syntax.
pub struct Ingredients<'a> {
    /// `cluster/pool`.
    pub pool: String,
    pub urls: &'a [CoordinatorUrl],
    pub proxy: Option<&'a Secret>,
    pub ca: Sha256,
    pub agents: &'a BTreeMap<Arch, Sha256>,
    pub token: &'a EnrollmentToken,
}

pub fn script(ingredients: &Ingredients<'_>) -> Secret {
    let each_url =
        |word: fn(&CoordinatorUrl) -> String| ingredients.urls.iter().map(word).collect::<Vec<_>>().join(" ");
    let mut script = TEMPLATE
        .replace("@POOL@", &ingredients.pool)
        .replace("@HOSTS@", &each_url(|url| format!("\"{}\"", url.0.or_port(url.port()))))
        .replace("@URLS@", &each_url(|url| format!("--url \"{url}\"")))
        .replace("@CA@", &ingredients.ca.to_string())
        .replace("@TOKEN@", ingredients.token.to_secret().expose());
    for arch in Arch::ALL {
        let digest = ingredients.agents.get(arch).map(Sha256::to_string);
        script = script.replace(&format!("@{arch}@"), &digest.unwrap_or_default());
    }
    // Last, since its `@` and host could look like a placeholder.
    Secret::new(script.replace("@PROXY@", ingredients.proxy.map_or("", Secret::expose)))
}

/// User-data already handed out must come out the same again, so these wrappers never change.
pub fn in_format(script: &Secret, format: Format) -> Secret {
    let lines = script.expose().lines();
    Secret::new(match format {
        Format::Sh | Format::Talos | Format::TalosConfig => script.expose().to_owned(),
        Format::OneLiner => {
            let statements: Vec<_> = lines.map(str::trim).filter(|line| !line.starts_with('#')).collect();
            // Through a pipe, so that the token is in no process's arguments.
            format!("printf %s '{}' | $([ \"$(id -u)\" = 0 ] || echo sudo) sh\n", statements.join(" "))
        }
        Format::CloudConfig => {
            let indented: String = lines.map(|line| format!("    {line}\n")).collect();
            format!("#cloud-config\nruncmd:\n  - |\n    sh <<'MUSTER'\n{indented}    MUSTER\n")
        }
    })
}
