//! `serve`, and the first screen that it shows.

use std::path::PathBuf;

use anyhow::Result;
use muster_common::wire::RefusalCode;
use tokio::signal::unix::{SignalKind, signal};

use super::clusters::memory::Memory;
use super::spec_file::SpecFile;
use super::{clusters, output};
use crate::access::ADMIN;
use crate::dashboard::FIRST_SPEC;
use crate::data_dir::DataDir;
use crate::error::{DISK_FULL, Error};
use crate::files::is_disk_full;
use crate::fleet::{ApplyRequest, UserDataRequest};
use crate::server::{Options, Server};
use crate::store::acting_as;
use crate::user_data::Format;

#[derive(clap::Args)]
pub struct Serve {
    #[command(flatten)]
    options: Options,
    /// Also apply this spec, and print each pool's one-liner
    #[arg(short, long, env = "MUSTER_FILE")]
    file: Option<PathBuf>,
}

impl Serve {
    pub async fn run(self) -> Result<()> {
        let file = self.file.map(|path| SpecFile::read(&path)).transpose()?;
        let cluster = file.as_ref().map(SpecFile::cluster).unwrap_or_default();
        let request = file.map(SpecFile::into_request).transpose()?;
        // It would tell of a log that cannot be written, as on a full disk, by a panic.
        tracing_subscriber::fmt()
            .log_internal_errors(false)
            .with_writer(std::io::stderr)
            .with_target(false)
            .init();
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let server = Server::prepare(self.options)
            .await
            .map_err(|error| if is_disk_full(&error) { error.context(DISK_FULL) } else { error })?;
        for archive in request.iter().flat_map(|(_, archives)| archives) {
            archive.hand_to(&server.coordinator).await?;
        }
        let next = match request {
            Some((request, _)) => acting_as(ADMIN.to_owned(), apply(&server, &cluster, request)).await,
            None => next_steps(&server).await,
        };
        let next = next.map_err(Error::into_anyhow)?;
        output::text(&format!("{}\n{next}\n", greeting(&server)))?;
        tokio::select! {
            () = server.run() => {}
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        Ok(())
    }
}

fn greeting(server: &Server) -> String {
    let (urls, dir) = (&server.coordinator.equipment.urls, &server.coordinator.equipment.data_dir);
    let is_default = DataDir::default_for_user().is_ok_and(|default| default.path() == dir.path());
    let whole_path =
        std::path::absolute(dir.path()).unwrap_or_else(|_| dir.path().to_owned()).display().to_string();
    let here = if is_default {
        "needs no login".to_owned()
    } else {
        format!("export MUSTER_DATA_DIR={}", shell_word(&whole_path))
    };
    let mut reach = urls.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    reach += if urls.iter().all(|url| url.0.is_loopback()) {
        " (loopback, which other machines cannot reach: set --url)"
    } else {
        " (change it with --url)"
    };
    let rows = [
        ("Nodes connect to", reach),
        ("Data and keys", format!("{whole_path} (back it up, and keep it private)")),
        ("CLI here", here),
        (
            "CLI elsewhere",
            format!("muster login {} --ca sha256:{}", urls[0], server.coordinator.authority.fingerprint()),
        ),
        ("Dashboard", urls[0].to_string()),
        ("", "both with the token from admin.token in the data folder".to_owned()),
    ];
    format!(
        "muster {} is running.\n\n{}",
        env!("CARGO_PKG_VERSION"),
        output::table(rows.map(|(name, value)| [format!("  {name}"), value]))
    )
}

fn shell_word(text: &str) -> String {
    let plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c));
    if plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

async fn next_steps(server: &Server) -> Result<String, Error> {
    if !server.coordinator.store().read().await?.clusters().await?.is_empty() {
        return Ok("`muster get clusters` and `muster get nodes` show how things stand.\n".to_owned());
    }
    let spec: String = FIRST_SPEC.lines().map(|line| format!("       {line}\n")).collect();
    Ok(format!(
        "Next, open the dashboard. Or, in another terminal:\n  \
         1. Save this as cluster.yaml, and run `muster apply -f cluster.yaml`:\n{spec}  \
         2. Boot each machine with `muster user-data demo/control` or `demo/workers` as its user-data.\n  \
         3. Run `muster wait demo`, then `muster kubeconfig demo --out kubeconfig`.\n"
    ))
}

async fn apply(server: &Server, cluster: &str, request: ApplyRequest) -> Result<String, Error> {
    let coordinator = &server.coordinator;
    let memory = Memory::of(coordinator.authority.fingerprint(), cluster);
    let applied =
        match coordinator.apply(&ApplyRequest { last_seen: memory.recall(), ..request }, ADMIN).await {
            // An outdated file must not take the coordinator away from running clusters.
            Err(Error::Refused(refusal)) if refusal.code == RefusalCode::Conflict => {
                return Ok(format!("The spec was not applied: {refusal}\n"));
            }
            applied => applied?,
        };
    memory.keep(applied.seen);
    let next = match one_liners(server, cluster).await {
        // Talos has none, for one.
        Err(Error::Refused(refusal)) => format!("\nThere are no one-liners: {refusal}\n"),
        lines => lines?,
    };
    Ok(format!("{}\n{next}", clusters::summary(&applied)))
}

async fn one_liners(server: &Server, cluster: &str) -> Result<String, Error> {
    let (coordinator, mut text) = (&server.coordinator, String::new());
    for (name, pool) in &coordinator.cluster_named(cluster).await?.spec().pools {
        let one_liner = UserDataRequest { format: Format::OneLiner, ..UserDataRequest::default() };
        let reply = coordinator.user_data(cluster, name.as_str(), one_liner, ADMIN).await?;
        let machines = pool.seats().map_or("any number".to_owned(), |seats| seats.to_string());
        text += &format!(
            "\nRun this on each machine of {cluster}/{name} ({}, {machines}):\n\n{}",
            pool.role,
            reply.user_data.expose()
        );
    }
    Ok(text
        + &format!(
            "\nThen run `muster wait {cluster}` and `muster kubeconfig {cluster} --out kubeconfig`.\n"
        ))
}
