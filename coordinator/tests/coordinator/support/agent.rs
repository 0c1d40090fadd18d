//! Speaks the agent's protocol, and does nothing to any machine.

use std::net::IpAddr;

use muster_common::digest::Sha256;
use muster_common::distro::Arch;
use muster_common::pin::{self, Dates};
use muster_common::secret::Secret;
use muster_common::wire::*;
use rcgen::{CertificateParams, KeyPair};
use reqwest::{Client, Method, RequestBuilder, Response};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::Coordinator;

pub struct Agent {
    pub key: KeyPair,
    ca: Sha256,
    port: u16,
    pub identity: Option<Identity>,
    pub report: Report,
    pub aws: Option<AwsIdentity>,
    /// The loopback address that it connects from.
    pub source: Option<IpAddr>,
    have: Option<Sha256>,
}

impl Agent {
    pub fn new(coordinator: &Coordinator, hostname: &str) -> Self {
        let facts = Facts {
            hostname: hostname.to_owned(),
            arch: Arch::Amd64,
            os: "debian".to_owned(),
            os_version: "13".to_owned(),
            kernel: "6.12".to_owned(),
            cpus: 2,
            memory_bytes: 1 << 30,
            ipv4: None,
            ipv6: None,
            agent_version: "0".to_owned(),
            cloud: None,
        };
        let (generation, reason, steps, log, standing, tasks) = Default::default();
        let report = Report {
            generation,
            state: NodeState::Preparing,
            step: Step::DOWNLOAD,
            reason,
            steps,
            log,
            facts,
            standing,
            tasks,
            addons: None,
            spec_revision: 0,
            drift: Drift::default(),
        };
        Self {
            key: KeyPair::generate().unwrap(),
            ca: coordinator.ca(),
            port: coordinator.port,
            identity: None,
            report,
            aws: None,
            source: None,
            have: None,
        }
    }

    /// With the user-data that these arguments give.
    pub async fn enrolled(coordinator: &Coordinator, user_data: &str, hostname: &str) -> Self {
        let mut agent = Self::new(coordinator, hostname);
        agent.enroll(&coordinator.token(user_data).await).await.unwrap();
        agent
    }

    /// Another coordinator on the same database.
    pub fn turn_to(&mut self, coordinator: &Coordinator) {
        self.port = coordinator.port;
    }

    /// On a connection of its own.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client().request(method, self.url(path))
    }

    pub fn url(&self, path: &str) -> String {
        format!("https://{AGENT_SERVER_NAME}:{}{path}", self.port)
    }

    pub fn client(&self) -> Client {
        let tls = pin::client_config(self.ca, Dates::Checked);
        let tls = match &self.identity {
            None => tls.with_no_client_auth(),
            Some(identity) => {
                let chain = CertificateDer::pem_slice_iter(identity.certificate.as_bytes())
                    .map(Result::unwrap)
                    .collect();
                tls.with_client_auth_cert(chain, PrivateKeyDer::try_from(self.key.serialize_der()).unwrap())
                    .unwrap()
            }
        };
        let client = Client::builder().tls_backend_preconfigured(tls).no_proxy().local_address(self.source);
        client.resolve(AGENT_SERVER_NAME, ([127, 0, 0, 1], self.port).into()).build().unwrap()
    }

    pub fn csr(&self) -> String {
        let asking_for_too_much = CertificateParams::new([AGENT_SERVER_NAME.to_owned()]).unwrap();
        asking_for_too_much.serialize_request(&self.key).unwrap().pem().unwrap()
    }

    pub async fn enroll(&mut self, token: &str) -> Result<Identity, Refusal> {
        let request = Enroll {
            token: Secret::new(token),
            csr: self.csr(),
            facts: self.report.facts.clone(),
            aws: self.aws.clone(),
        };
        let identity: Identity =
            send(self.request(Method::POST, route::ENROLL).json(&request)).await?.json().await.unwrap();
        Ok(self.identity.insert(identity).clone())
    }

    pub async fn renew(&mut self) -> Identity {
        let request = self.request(Method::POST, route::RENEW).json(&Renew { csr: self.csr() });
        self.identity.insert(send(request).await.unwrap().json().await.unwrap()).clone()
    }

    /// Waits for an assignment other than the last one.
    pub async fn next(&mut self) -> Result<Assignment, Refusal> {
        let response =
            send(self.request(Method::GET, route::ASSIGNMENT).query(&[("have", self.have)])).await?;
        let delivery: Delivery = response.json().await.expect("the long poll was woken");
        (self.have, self.report.generation) = (Some(delivery.tag), delivery.generation);
        self.report.spec_revision = delivery.assignment.upkeep.spec_revision;
        Ok(delivery.assignment)
    }

    pub async fn current(&mut self) -> Assignment {
        self.have = None;
        self.next().await.unwrap()
    }

    pub async fn until(&mut self, wanted: impl Fn(&Assignment) -> bool) -> Assignment {
        let mut assignment = self.current().await;
        while !wanted(&assignment) {
            assignment = self.next().await.unwrap();
        }
        assignment
    }

    pub async fn tell(&self) {
        send(self.request(Method::POST, route::REPORT).json(&self.report)).await.unwrap();
    }

    pub async fn prepare(&mut self, host: u8) {
        (self.report.standing.prepared, self.report.standing.address) =
            (true, Some(IpAddr::from([192, 0, 2, host])));
        self.tell().await;
    }

    /// Waits for its order to start, and says that all went well.
    pub async fn become_ready(&mut self) {
        let assignment = self.until(|assignment| !matches!(assignment.order, Order::Wait { .. })).await;
        if let Order::Found { grant, .. } = assignment.order {
            self.report.standing.grant = Some(grant);
        }
        (self.report.standing.serving, self.report.state) =
            (assignment.role.is_controller(), NodeState::Ready);
        self.tell().await;
    }

    pub async fn finish_tasks(&mut self) -> Vec<Work> {
        let tasks = self.until(|assignment| !assignment.tasks.is_empty()).await.tasks;
        self.report.tasks = tasks.iter().map(|task| (task.id.clone(), TaskOutcome::Done)).collect();
        self.tell().await;
        tasks.into_iter().map(|task| task.work).collect()
    }
}

pub async fn send(request: RequestBuilder) -> Result<Response, Refusal> {
    let response = request.send().await.unwrap();
    if response.status().is_success() { Ok(response) } else { Err(response.json().await.unwrap()) }
}
