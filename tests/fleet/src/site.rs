//! The coordinator under test: a process on loopback, with everything in a temporary folder.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use muster_common::digest::Sha256;
use muster_common::pin::{Dates, client_config};
use muster_common::secret::Secret;
use rustls::ClientConfig;
use rustls::client::Resumption;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::Options;
use crate::process::Process;
use crate::trust::CheckedOnce;

pub struct Site {
    /// Dropped, and so killed, before its folder goes.
    server: Option<Child>,
    muster: PathBuf,
    /// Those that stay the same over a restart.
    flags: Vec<String>,
    pub port: u16,
    folder: TempDir,
}

impl Site {
    pub async fn start(options: &Options, mirror: u16) -> Result<Self> {
        let mut flags = vec![format!("--mirror=http://127.0.0.1:{mirror}")];
        flags.extend(options.max_connections.map(|most| format!("--max-connections={most}")));
        let folder = TempDir::with_prefix("muster-fleet-")?;
        let mut site = Self { server: None, muster: options.muster.clone(), flags, port: 0, folder };
        site.launch()?;
        while site.port == 0 {
            site.check()?;
            tokio::time::sleep(Duration::from_millis(20)).await;
            let urls = fs::read_to_string(site.data().join("urls")).unwrap_or_default();
            site.port = urls.trim().rsplit(':').next().and_then(|port| port.parse().ok()).unwrap_or(0);
        }
        Ok(site)
    }

    pub fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    /// None of the caller's settings reach it, so it touches no other coordinator, database or proxy.
    fn command(&self) -> Command {
        let mut command = Command::new(&self.muster);
        command.env_clear().env("HOME", self.folder.path()).env("MUSTER_DATA_DIR", self.data());
        command.stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    /// After the first time, on the same port.
    pub fn launch(&mut self) -> Result<()> {
        let log = File::create(self.folder.path().join("log"))?;
        let mut command = self.command();
        command.arg("serve").arg(format!("--listen=127.0.0.1:{}", self.port));
        command.args(&self.flags);
        let server = command.stdout(Stdio::null()).stderr(log).spawn();
        self.server = Some(server.with_context(|| format!("cannot run {}", self.muster.display()))?);
        Ok(())
    }

    /// With SIGKILL.
    pub async fn kill(&mut self) -> Result<()> {
        Ok(self.server.take().context("the coordinator does not run")?.kill().await?)
    }

    pub fn process(&self) -> Result<Process> {
        self.server.as_ref().and_then(Child::id).map(Process).context("the coordinator does not run")
    }

    pub fn check(&self) -> Result<()> {
        if self.process()?.rss_mb().is_ok() {
            return Ok(());
        }
        let log = fs::read_to_string(self.folder.path().join("log"))?;
        let lines: Vec<_> = log.lines().collect();
        bail!("the coordinator exited: {}", lines[lines.len().saturating_sub(10)..].join("\n"))
    }

    /// The real agent makes a configuration for each connection, so it too never resumes a session.
    pub fn tls(&self) -> Result<Arc<ClientConfig>> {
        let root = CertificateDer::from_pem_slice(&fs::read(self.data().join("ca.crt"))?);
        let root = root.ok().context("ca.crt holds no certificate")?;
        let mut tls = client_config(Sha256::of(&root), Dates::Checked).with_no_client_auth();
        tls.dangerous().set_certificate_verifier(Arc::new(CheckedOnce::below(root)?));
        tls.resumption = Resumption::disabled();
        Ok(tls.into())
    }

    pub fn admin_token(&self) -> Result<Secret> {
        Ok(Secret::new(fs::read_to_string(self.data().join("admin.token"))?.trim()))
    }

    pub async fn apply(&self, spec: &str) -> Result<()> {
        let file = self.folder.path().join("cluster.yaml");
        fs::write(&file, spec)?;
        let done = self.command().args(["apply", "-f"]).arg(file).output().await?;
        ensure!(done.status.success(), "muster apply failed: {}", String::from_utf8_lossy(&done.stderr));
        Ok(())
    }
}
