//! Where clusters' backups are kept, and in what form.

use anyhow::Result;
use muster_common::secret::Secret;

use crate::server::DataDir;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Options {}

pub struct Vault;

impl Vault {
    pub async fn open(_options: Options, _data_dir: &DataDir, _master_key: &Secret) -> Result<Self> {
        Ok(Self)
    }
}
