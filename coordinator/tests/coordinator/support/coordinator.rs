use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Output, Stdio};

use muster_common::digest::Sha256;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::Value;
use tempfile::TempDir;
use tokio::net::TcpSocket;
use tokio::process::{Child, Command};

use super::{Mirror, eventually, postgres, spec};

pub struct Coordinator {
    pub home: TempDir,
    pub mirror: Mirror,
    pub database: Option<String>,
    pub port: u16,
    process: Option<Child>,
    /// Bound and not listening: the coordinator can have the port, and no other test is given it.
    _reserved: TcpSocket,
}

impl Coordinator {
    pub async fn stopped() -> Self {
        let _ = muster_common::pin::crypto_provider().as_ref().clone().install_default();
        let (mirror, database) = (Mirror::start().await, postgres().await);
        let reserved = TcpSocket::new_v4().unwrap();
        reserved.set_reuseaddr(true).unwrap();
        reserved.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let port = reserved.local_addr().unwrap().port();
        Self { home: TempDir::new().unwrap(), mirror, database, port, process: None, _reserved: reserved }
    }

    pub async fn started() -> Self {
        let mut coordinator = Self::stopped().await;
        coordinator.start(&[]).await;
        coordinator
    }

    pub async fn with_cluster(rest: &str) -> Self {
        let coordinator = Self::started().await;
        coordinator.apply(&spec(rest)).await.unwrap();
        coordinator
    }

    /// Another on the same PostgreSQL, with only the master key in common.
    pub async fn beside(&self) -> Self {
        let mut other = Self::stopped().await;
        other.database.clone_from(&self.database);
        fs::create_dir(other.path("data")).unwrap();
        fs::write(other.path("data/master.key"), self.data("master.key")).unwrap();
        other.start(&[]).await;
        other
    }

    /// Returns its first screen. After a restart it has the same port.
    pub async fn start(&mut self, arguments: &[&str]) -> String {
        let screen = self.path("screen");
        let log = File::options().create(true).append(true).open(self.path("log")).unwrap();
        let mut serve = self.command(&[&["serve"], arguments].concat());
        let process =
            self.process.insert(serve.stdout(File::create(&screen).unwrap()).stderr(log).spawn().unwrap());
        let log = self.home.path().join("log");
        let screen = eventually("the first screen", async || {
            assert!(process.try_wait().unwrap().is_none(), "{}", fs::read_to_string(&log).unwrap());
            fs::read_to_string(&screen).ok().filter(|text| !text.is_empty())
        });
        let screen = screen.await;
        self.port = self.data("urls").lines().next().unwrap().rsplit(':').next().unwrap().parse().unwrap();
        screen
    }

    /// A build without optimization is slow to hash and to encrypt the real one.
    pub async fn start_with_tiny_agent(&mut self) {
        fs::write(self.path("muster-agent-amd64"), "#!/bin/sh\n").unwrap();
        self.start(&["--agent-dir", "."]).await;
    }

    pub fn database_url(&self) -> String {
        self.database.clone().unwrap_or_else(|| format!("sqlite://{}", self.path("data/muster.db").display()))
    }

    pub async fn kill(&mut self) {
        self.process.take().unwrap().kill().await.unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn data(&self, name: &str) -> String {
        fs::read_to_string(self.path("data").join(name)).unwrap()
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    pub fn ca(&self) -> Sha256 {
        Sha256::of(CertificateDer::from_pem_slice(self.data("ca.crt").as_bytes()).unwrap())
    }

    /// Everything is confined to this test's folder, mirror and database.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_muster"));
        command
            .args(arguments)
            .current_dir(self.home.path())
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .env_clear();
        command.env("HOME", self.home.path()).env("MUSTER_DATA_DIR", self.path("data"));
        command
            .env("MUSTER_LISTEN", format!("127.0.0.1:{}", self.port))
            .env("MUSTER_MIRROR", &self.mirror.url);
        command.envs(self.database.as_ref().map(|url| ("MUSTER_DATABASE", url)));
        command
    }

    /// As the admin, to a route below `/api/v1`.
    pub fn api(&self, method: reqwest::Method, route: &str) -> reqwest::RequestBuilder {
        let request = super::Agent::new(self, "x").request(method, &format!("/api/v1/{route}"));
        request.bearer_auth(self.data("admin.token").trim())
    }

    /// Stdout if it succeeded, else stderr.
    pub async fn run(&self, line: &str) -> Result<String, String> {
        outcome(self.command(&line.split(' ').collect::<Vec<_>>()).output().await.unwrap())
    }

    pub async fn apply(&self, text: &str) -> Result<String, String> {
        fs::write(self.path("spec.yaml"), text).unwrap();
        self.run("apply -f spec.yaml").await
    }

    pub async fn get(&self, kind: &str) -> Vec<Value> {
        serde_json::from_str(&self.run(&format!("get {kind} -o json")).await.unwrap()).unwrap()
    }

    pub async fn node(&self, name: &str) -> Value {
        serde_json::from_str(&self.run(&format!("describe {name} -o json")).await.unwrap()).unwrap()
    }

    pub async fn events(&self, kind: &str) -> Vec<String> {
        let events = self.get("events").await.into_iter().filter(|event| event["kind"] == kind);
        events.map(|event| event["message"].as_str().unwrap().to_owned()).collect()
    }

    /// The token in the user-data that these arguments give.
    pub async fn token(&self, arguments: &str) -> String {
        let script = self.run(&format!("user-data {arguments}")).await.unwrap();
        script.split_whitespace().find(|word| word.starts_with("mst1.")).unwrap().to_owned()
    }
}

pub fn outcome(output: Output) -> Result<String, String> {
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}
