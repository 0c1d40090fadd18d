//! How the CLI knows which coordinator to ask, and as whom.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use muster_common::digest::Sha256;
use muster_common::endpoint::CoordinatorUrl;
use muster_common::secret::Secret;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::task::block_in_place;

use super::login;
use crate::data_dir::DataDir;
use crate::files;

#[derive(Clone, Serialize, Deserialize)]
pub struct Credentials {
    pub url: CoordinatorUrl,
    pub ca: Sha256,
    pub token: Secret,
}

pub(super) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| files::trimmed(&value).to_owned()).filter(|value| !value.is_empty())
}

pub(super) fn login_file() -> Result<PathBuf> {
    Ok(files::user_folder("XDG_CONFIG_HOME", ".config")?.join("login.json"))
}

/// A fingerprint, a certificate in PEM, or a file that holds one.
pub(super) fn parse_ca(text: &str) -> Result<Sha256> {
    if let Ok(fingerprint) = text.parse() {
        return Ok(fingerprint);
    }
    let pem = if text.contains("-----BEGIN") {
        Some(text.to_owned())
    } else {
        files::read_if_present(Path::new(text))?
    };
    let certificate = pem.and_then(|pem| CertificateDer::from_pem_slice(pem.as_bytes()).ok());
    certificate
        .map(Sha256::of)
        .context("expected the sha256:… that `muster serve` prints, or the path of its ca.crt")
}

impl Credentials {
    /// `MUSTER_TOKEN`, then `MUSTER_DATA_DIR`, then `muster login`, then the default data folder.
    pub fn find() -> Result<Self> {
        let url = variable("MUSTER_URL")
            .map(|urls| urls.split(',').next().unwrap_or_default().parse::<CoordinatorUrl>());
        let url = url.transpose().context("MUSTER_URL")?;
        if let Some(token) = variable("MUSTER_TOKEN") {
            let url = url.context("MUSTER_TOKEN is set, but MUSTER_URL is not")?;
            let token = Secret::new(token);
            let ca = match variable("MUSTER_CA") {
                Some(ca) => parse_ca(&ca).context("MUSTER_CA")?,
                None => block_in_place(|| Handle::current().block_on(login::learn_ca(&url, &token)))?,
            };
            return Ok(Self { url, ca, token });
        }
        if let Some(dir) = variable("MUSTER_DATA_DIR") {
            let found = Self::in_data_dir(&DataDir(dir.clone().into()), url)?;
            return found
                .with_context(|| format!("no coordinator has run on {dir}; start one with `muster serve`"));
        }
        if let Some(saved) = Self::of_login()? {
            ensure!(
                url.is_none_or(|url| url == saved.url),
                "MUSTER_URL is not {}, where you are logged in; set MUSTER_TOKEN too",
                saved.url
            );
            return Ok(saved);
        }
        Self::in_data_dir(&DataDir::default_for_user()?, url)?.context(
            "no coordinator is known: start one with `muster serve`, set MUSTER_DATA_DIR to its folder, or `muster login URL`",
        )
    }

    /// Those for the coordinator with this CA, even if other commands would now go to another.
    pub fn find_for(ca: Sha256) -> Result<Self> {
        let folders =
            [variable("MUSTER_DATA_DIR").map(|dir| DataDir(dir.into())), DataDir::default_for_user().ok()];
        let local = folders.into_iter().flatten().map(|dir| Self::in_data_dir(&dir, None));
        let known = [Self::find().map(Some), Self::of_login()].into_iter().chain(local);
        known.flatten().flatten().find(|found| found.ca == ca).with_context(|| {
            format!(
                "you are not logged in to this cluster's coordinator; run `muster login URL --ca sha256:{ca}`"
            )
        })
    }

    fn of_login() -> Result<Option<Self>> {
        let Ok(path) = login_file() else { return Ok(None) };
        let saved = files::read_if_present(&path)?.map(|saved| serde_json::from_str(&saved));
        saved.transpose().map_err(|_| anyhow!("{} is damaged; log in again", path.display()))
    }

    /// `meant` is `MUSTER_URL`: a command for another coordinator must not hit this one.
    fn in_data_dir(dir: &DataDir, meant: Option<CoordinatorUrl>) -> Result<Option<Self>> {
        let read = |path: PathBuf| files::read_if_present(&path);
        let (Some(urls), Some(ca), Some(token)) =
            (read(dir.urls_file())?, read(dir.ca_file())?, read(dir.admin_token_file())?)
        else {
            return Ok(None);
        };
        ensure!(
            meant.is_none_or(|meant| urls.lines().any(|url| url == meant.to_string())),
            "MUSTER_URL is not the coordinator in {}; set MUSTER_TOKEN too",
            dir.path().display()
        );
        Ok(Some(Self {
            url: urls.lines().next().unwrap_or_default().parse()?,
            ca: parse_ca(&ca)?,
            token: Secret::new(token),
        }))
    }
}
