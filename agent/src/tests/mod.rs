//! The whole agent, on a machine in a temporary folder and against a server on loopback.

mod addons;
mod backups;
mod checks;
mod clones;
mod cloud;
mod drift;
mod faults;
mod heartbeats;
mod hooks;
mod installing;
mod joining;
mod link;
mod members;
mod orders;
mod released;
mod scripts;
mod tunnel;
mod turns;
mod updates;

use std::sync::Arc;

use muster_common::digest::Sha256;
use muster_common::distro::{Distro, Role};
use muster_common::ids::GrantId;
use muster_common::timestamp::Timestamp;
use muster_common::token::EnrollmentToken;
use muster_common::wire::{Assignment, NodeIp, Order, Pending, Report, Setup};
use serde_json::{Value, json};

use crate::testing::{self, Machine, Server, eventually, peer};
use crate::{agent, install};

const K0S_CONFIG: &str = "/etc/k0s/k0s.yaml";

fn found(grant: u32) -> Order {
    let founders = vec![peer("one", "127.0.0.1"), peer("two", "127.0.0.2"), peer("three", "127.0.0.3")];
    Order::Found { grant: GrantId(grant), founders }
}

fn serve() -> Order {
    Order::Serve { servers: vec![peer("two", "127.0.0.2")] }
}

struct Scene {
    machine: Machine,
    server: Arc<Server>,
    token: EnrollmentToken,
}

impl Scene {
    async fn new() -> Self {
        let machine = Machine::booted();
        machine.write("/tmp/agent", "the agent");
        let scene = Self {
            server: Server::start(&machine.root, 2000).await,
            machine,
            token: EnrollmentToken::random(),
        };
        scene.install(scene.server.fingerprint()).await.unwrap();
        scene
    }

    /// Nothing listens at the first URL.
    async fn install(&self, ca_sha256: Sha256) -> anyhow::Result<String> {
        let urls =
            [1, self.server.port].map(|port| format!("https://127.0.0.1:{port}").parse().unwrap()).into();
        let program = self.machine.root.at("/tmp/agent");
        install::install(
            &self.machine.root,
            install::Request {
                urls,
                ca_sha256,
                token: self.token.clone(),
                proxy: None,
                program,
                bin_dir: None,
            },
        )
        .await
    }

    /// Runs an agent for as long as `story` lasts, and then cuts it off.
    async fn with_agent(&self, story: impl Future<Output = ()>) {
        self.server.world.send_modify(|world| world.report = None);
        tokio::select! {
            ended = Box::pin(agent::run(self.machine.root.clone())) => panic!("the agent ended: {ended:?}"),
            () = story => {}
        }
    }

    fn assignment(&self, distro: Distro, role: Role) -> Assignment {
        self.server.world.send_modify(|world| world.artifact = testing::binary(distro));
        let mut assignment = testing::assignment(distro, role);
        assignment.credentials.server_ca = self.server.ca_pem();
        let settings = &mut setup(&mut assignment).settings;
        (settings.node_ip, settings.api_port) = (NodeIp::Address([127, 0, 0, 1].into()), self.server.port);
        assignment
    }

    async fn report(&self, what: &str, fits: impl Fn(&Report) -> bool) -> Report {
        eventually(what, || self.server.world.borrow().report.clone().filter(&fits)).await
    }

    async fn reason(&self, part: &str) -> Report {
        self.report(part, |report| report.reason.as_ref().is_some_and(|reason| reason.cause.contains(part)))
            .await
    }

    fn order(&self, number: u64, assignment: &Assignment, order: Order) {
        self.server.deliver(number, &Assignment { order, ..assignment.clone() });
    }

    async fn started(&self) {
        self.reason("has not written its kubeconfig yet").await;
    }

    /// Ends the service, as a power cut does, and leaves the coordinator silent.
    fn cut_power(&self, service: &str) {
        std::fs::remove_file(self.machine.root.at(format!("/{service}.up"))).unwrap();
        self.server.world.send_modify(|world| world.delivery = None);
    }

    async fn file(&self, path: &str) {
        eventually(path, || self.machine.has(path).then_some(())).await
    }

    async fn console(&self, part: &str) {
        eventually(part, || self.machine.root.text("/dev/console").contains(part).then_some(())).await
    }

    fn kubernetes(&self, request: &str, answer: Value) {
        self.server.answer_to(request, answer);
    }

    fn write_kubeconfig(&self, path: &str) {
        let key = rcgen::KeyPair::generate().unwrap();
        self.machine.write("/client.pem", &(self.server.certify(&key) + &key.serialize_pem()));
        let cluster = json!({"server": format!("https://127.0.0.1:{}", self.server.port)});
        let user = json!({"client-certificate": "/client.pem", "client-key": "/client.pem"});
        self.machine
            .write(path, &json!({"clusters": [{"cluster": cluster}], "users": [{"user": user}]}).to_string());
    }

    fn node_is_ready(&self, renewed: Timestamp) {
        self.kubernetes(
            "GET /apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/one",
            json!({"spec": {"renewTime": renewed}}),
        );
        self.kubernetes(
            "GET /api/v1/nodes/one",
            json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}),
        );
    }

    fn is_enabled(&self, service: &str) -> bool {
        self.machine.has(&format!("/etc/systemd/system/multi-user.target.wants/{service}.service"))
    }
}

fn setup(assignment: &mut Assignment) -> &mut Setup {
    match &mut assignment.setup {
        Pending::Ready(setup) => setup,
        Pending::Awaited(_) => panic!("the assignment has no setup"),
    }
}
