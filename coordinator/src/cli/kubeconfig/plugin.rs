//! muster as kubectl's exec credential plugin.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;
use std::{env, fmt};

use anyhow::{Context, Result};
use muster_common::digest::Sha256;
use muster_common::span::Span;
use muster_common::timestamp::Timestamp;
use serde_json::{Value, json};

use super::route::Route;
use crate::api::kubeconfig::{Credential, CredentialRequest};
use crate::cli::client::{Client, Unreachable};
use crate::cli::credentials::Credentials;
use crate::files;

const PROTOCOL: &str = "client.authentication.k8s.io/v1";

/// Names one cluster of one coordinator by their CAs, since names and URLs are used again.
#[derive(Clone, Copy)]
pub struct Ticket {
    coordinator: Sha256,
    cluster: Sha256,
}

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.coordinator, self.cluster)
    }
}

impl FromStr for Ticket {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (coordinator, cluster) = text.split_once('/').context("expected two digests with `/` between")?;
        Ok(Self { coordinator: coordinator.parse()?, cluster: cluster.parse()? })
    }
}

pub fn kubeconfig(cluster: &str, coordinator: Sha256, route: &Route, lifetime: Duration) -> Result<String> {
    let ticket = Ticket { coordinator, cluster: route.server_ca };
    let data_dir = env::var_os("MUSTER_DATA_DIR").and_then(|dir| std::path::absolute(dir).ok());
    let variables: Vec<_> = data_dir
        .iter()
        .map(|dir| json!({"name": "MUSTER_DATA_DIR", "value": dir.to_string_lossy()}))
        .collect();
    let mut arguments = vec![
        "kubeconfig".to_owned(),
        cluster.to_owned(),
        format!("--expires={}", Span(Duration::from_secs(lifetime.as_secs()))),
        format!("--credential-for={ticket}"),
    ];
    arguments.extend(route.tunnel.then(|| "--tunnel".to_owned()));
    let exec = json!({
        "apiVersion": PROTOCOL,
        "command": own_command()?.to_string_lossy(),
        "args": arguments,
        "env": variables,
        "interactiveMode": "Never",
        "installHint": "Install muster and run `muster login`.",
    });
    route.kubeconfig(cluster, json!({"exec": exec}))
}

/// The bare name where that finds this program, so that the file works on other machines too.
fn own_command() -> Result<PathBuf> {
    let own = env::current_exe().context("cannot find muster's own file")?;
    let search_path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&search_path).find_map(|folder| folder.join("muster").canonicalize().ok());
    Ok(if found.as_ref() == Some(&own) { "muster".into() } else { own })
}

/// An ExecCredential. One serves for three quarters of its life, and to its end if the coordinator is away.
pub async fn credential(cluster: &str, ticket: Ticket, lifetime: Duration, tunnel: bool) -> Result<Value> {
    let name = Sha256::of(format!("{ticket} {}{}", lifetime.as_secs(), if tunnel { " tunnel" } else { "" }));
    let file =
        files::user_folder("XDG_CACHE_HOME", ".cache").map(|cache| cache.join(format!("kube/{name}.json")));
    let kept = file.as_deref().ok().and_then(recall);
    let credential = match kept {
        Some(kept) if kept.expires_at > Timestamp::now() + lifetime / 4 => kept,
        kept => match (fetch(cluster, ticket, lifetime, tunnel).await, kept) {
            (Ok(fresh), _) => {
                if let Err(error) = file.and_then(|file| keep(&file, &fresh)) {
                    eprintln!("warning: the credential is not cached: {error:#}");
                }
                fresh
            }
            (Err(error), Some(kept)) if error.is::<Unreachable>() && kept.expires_at > Timestamp::now() => {
                eprintln!("warning: {error}; the present credential lasts until {}", kept.expires_at);
                kept
            }
            (Err(error), _) => return Err(error),
        },
    };
    Ok(json!({"apiVersion": PROTOCOL, "kind": "ExecCredential", "status": {
        "expirationTimestamp": credential.expires_at,
        "clientCertificateData": credential.certificate,
        "clientKeyData": credential.key.expose(),
    }}))
}

async fn fetch(cluster: &str, ticket: Ticket, lifetime: Duration, tunnel: bool) -> Result<Credential> {
    let request = CredentialRequest::new(ticket.cluster, lifetime, tunnel);
    let client = Client::with(Credentials::find_for(ticket.coordinator)?)?;
    client.post(&["clusters", cluster, "credential"], &request).await
}

fn recall(file: &Path) -> Option<Credential> {
    serde_json::from_slice(&std::fs::read(file).ok()?).ok()
}

fn keep(file: &Path, credential: &Credential) -> Result<()> {
    files::create_private_dir(files::folder_of(file))?;
    files::write_private(file, serde_json::to_vec(credential)?)
}
