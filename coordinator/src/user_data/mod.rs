//! The script that takes a stock machine to a running agent, in each form that platforms accept.
//!
//! User-data already handed out must come out the same again, or OpenTofu would replace machines. A token's
//! script is stored with it. Nothing else here may ever change what it writes, and so nothing is compressed.

mod ignition;
pub mod iso;
mod mime;
mod platform;
mod script;

use muster_common::ids::{NodeName, TokenId};
use muster_common::secret::Secret;
use serde::{Deserialize, Serialize};

pub use platform::{Platform, check_size};
pub use script::{EmbeddedAgent, Ingredients, script};

use crate::error::{Error, Result};

/// Of a script, and of its cloud-config.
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
    /// An Ignition config, for Flatcar and Fedora CoreOS
    Ignition,
    /// A NoCloud seed, as a folder or an ISO, for machines with no metadata service
    Nocloud,
    /// For a Talos pool: kernel arguments with the URL of its machine config
    Talos,
    /// For a Talos pool: the machine config itself, secrets included
    TalosConfig,
}

/// All that a token's user-data is made from.
pub struct Order<'a> {
    pub format: Format,
    /// As it was stored with the token.
    pub script: &'a Secret,
    pub ingredients: &'a Ingredients,
    pub agent: Option<EmbeddedAgent>,
    /// A person's own user-data.
    pub merge: Option<Secret>,
}

impl Order<'_> {
    pub fn render(&self) -> Result<Secret> {
        let theirs = self.merge.as_ref().map(|text| as_if_saved_on_linux(text.expose()));
        let script = || match &self.agent {
            Some(agent) => agent.script_with_it_inside(self.ingredients),
            None => self.script.expose().to_owned(),
        };
        let rendered = match (self.format, theirs.as_deref()) {
            (Format::Talos | Format::TalosConfig, _) => {
                Err(format!("that format is for Talos, which {} does not run", self.ingredients.pool))
            }
            (_, Some("")) => Err("the file to merge is empty".to_owned()),
            (Format::OneLiner, None) if self.agent.is_none() => Ok(one_liner(self.script.expose())),
            (Format::OneLiner, _) => {
                Err("a one-liner has no room for --merge or --embed-agent; use --format sh".to_owned())
            }
            (Format::Ignition, theirs) => ignition::config(self, theirs),
            (Format::Sh | Format::CloudConfig | Format::Nocloud, Some(theirs)) => {
                mime::join(theirs, &script())
            }
            (Format::Sh | Format::Nocloud, None) => Ok(script()),
            (Format::CloudConfig, None) => Ok(cloud_config(&script())),
        };
        rendered.map(Secret::new).map_err(Error::bad_request)
    }
}

/// What is said of a file to merge that is muster's own output.
const MERGED_ALREADY: &str = "the file to merge already holds muster's user-data; merge your original";

fn as_if_saved_on_linux(text: &str) -> String {
    text.trim_start_matches('\u{feff}').trim_start().replace("\r\n", "\n")
}

fn one_liner(script: &str) -> String {
    let statements: Vec<_> = script.lines().map(str::trim).filter(|line| !line.starts_with('#')).collect();
    // Through a pipe, so that the token is in no process's arguments.
    format!("printf %s '{}' | $([ \"$(id -u)\" = 0 ] || echo sudo) sh\n", statements.join(" "))
}

pub fn cloud_config(script: &str) -> String {
    let indented: String = script.lines().map(|line| format!("    {line}\n")).collect();
    format!("#cloud-config\nruncmd:\n  - |\n    sh <<'MUSTER'\n{indented}    MUSTER\n")
}

/// Of a NoCloud seed. Machines may share its instance id, since a node is known by the key that it makes.
pub fn meta_data(token: &TokenId, name: Option<&NodeName>) -> String {
    // Quoted, since YAML takes names such as `no` and `01` for something else.
    let hostname = name.map(|name| format!("local-hostname: \"{name}\"\n"));
    format!("instance-id: muster-{token}\n{}", hostname.unwrap_or_default())
}
