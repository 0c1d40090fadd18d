//! A cloud's firmware on a [`Machine`], and its metadata service on loopback.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use muster_common::wire::Cloud;
use serde_json::json;
use tokio::net::TcpListener;

use super::Machine;

#[derive(Default)]
struct State {
    /// By path and query; all else is 404.
    answers: BTreeMap<String, (u16, String)>,
    /// Given in place of every answer.
    outage: Option<u16>,
    requests: usize,
}

#[derive(Clone)]
pub struct Metadata {
    cloud: Cloud,
    state: Arc<Mutex<State>>,
}

impl Metadata {
    /// Its machine has 10.0.0.5, 203.0.113.5 and, where the cloud tells of it, 2001:db8::5.
    pub async fn start(machine: &Machine, cloud: Cloud) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        machine.write("/etc/muster/metadata", &listener.local_addr().unwrap().to_string());
        let (file, text) = match cloud {
            Cloud::Aws => ("sys_vendor", "Amazon EC2"),
            Cloud::Hetzner => ("sys_vendor", "Hetzner"),
            Cloud::OpenStack => ("product_name", "OpenStack Nova"),
            Cloud::Gcp => ("product_name", "Google Compute Engine"),
            Cloud::Azure => ("chassis_asset_tag", "7783-7084-3265-9085-8269-3286-77"),
            Cloud::DigitalOcean => ("sys_vendor", "DigitalOcean"),
        };
        machine.write(&format!("/sys/class/dmi/id/{file}"), &format!("{text}\n"));
        let metadata = Self { cloud, state: Arc::default() };
        metadata.describe_machine();
        metadata.set_public_ipv4("203.0.113.5");
        tokio::spawn(metadata.clone().accept(listener));
        metadata
    }

    pub fn answer(&self, path: &str, status: u16, body: impl ToString) {
        self.state.lock().unwrap().answers.insert(path.to_owned(), (status, body.to_string()));
    }

    pub fn set_outage(&self, status: Option<u16>) {
        self.state.lock().unwrap().outage = status;
    }

    pub fn requests(&self) -> usize {
        self.state.lock().unwrap().requests
    }

    fn answer_below(&self, folder: &str, values: &[(&str, &str)]) {
        values.iter().for_each(|(key, value)| self.answer(&format!("{folder}/{key}"), 200, value));
    }

    fn describe_machine(&self) {
        match self.cloud {
            Cloud::Aws => self.answer_below("/latest", &[
                ("api/token", "session"),
                ("meta-data/instance-id", "i-0abc"),
                ("meta-data/placement/availability-zone", "eu-west-1a"),
                ("meta-data/placement/region", "eu-west-1"),
                ("meta-data/instance-type", "t3.small"),
                ("meta-data/local-ipv4", "10.0.0.5"),
                ("meta-data/mac", "0e:00:00:00:00:05"),
                ("meta-data/network/interfaces/macs/0e:00:00:00:00:05/ipv6s", "2001:db8::5\n2001:db8::6"),
            ]),
            Cloud::Hetzner => self.answer_below("/hetzner/v1/metadata", &[
                ("instance-id", "4711"),
                ("availability-zone", "fsn1-dc14"),
                ("region", "eu-central"),
                ("private-networks", "- alias_ips: [10.0.0.9]\n  ip: 10.0.0.5\n  gateway: 10.0.0.1\n"),
                (
                    "network-config",
                    "config:\n- address:\n  - 2001:db8::53\n  type: nameserver\n- mac_address: 96:00:00:00:00:05\n  \
                     subnets:\n  - {ipv4: true, type: dhcp}\n  - address: '2001:db8::5/64'\n    gateway: fe80::1\n",
                ),
            ]),
            Cloud::OpenStack => self.answer_below("", &[
                ("openstack/latest/meta_data.json", r#"{"uuid": "d8e0-2d56", "availability_zone": "Hall 2"}"#),
                ("latest/meta-data/instance-id", "i-00000001"),
                ("latest/meta-data/instance-type", "m1.small (SSD)"),
                ("latest/meta-data/local-ipv4", "10.0.0.5"),
            ]),
            Cloud::Gcp => self.answer_below("/computeMetadata/v1", &[
                ("project/project-id", "shop"),
                ("instance/id", "9223372036854775809"),
                ("instance/name", "vm-1"),
                ("instance/zone", "projects/12/zones/europe-west1-b"),
                ("instance/machine-type", "projects/12/machineTypes/e2-small"),
                ("instance/network-interfaces/0/ip", "10.0.0.5"),
                ("instance/network-interfaces/0/ipv6s", "2001:db8::5\n"),
            ]),
            Cloud::Azure => {
                let resource = "/subscriptions/s/resourceGroups/Shop/providers/Microsoft.Compute/virtualMachines/VM1";
                let compute = json!({"vmId": "02aa-b8a4", "location": "WestEurope", "zone": "2", "vmSize": "Standard_B2s", "resourceId": resource});
                let ipv4 = json!({"ipAddress": [{"privateIpAddress": "10.0.0.5", "publicIpAddress": ""}]});
                let instance = json!({"compute": compute, "network": {"interface": [{"ipv4": ipv4}]}});
                self.answer("/metadata/instance?api-version=2021-08-01", 200, instance);
            }
            Cloud::DigitalOcean => {}
        }
    }

    /// An empty one is left out in the cloud's own way.
    pub fn set_public_ipv4(&self, ip: &str) {
        let or = |status| if ip.is_empty() { status } else { 200 };
        match self.cloud {
            Cloud::Aws if ip.is_empty() => {
                self.answer("/latest/meta-data/public-ipv4", 404, "<h1>Not Found</h1>")
            }
            Cloud::Aws | Cloud::OpenStack => self.answer("/latest/meta-data/public-ipv4", 200, ip),
            Cloud::Hetzner => self.answer("/hetzner/v1/metadata/public-ipv4", or(204), ip),
            Cloud::Gcp => self.answer(
                "/computeMetadata/v1/instance/network-interfaces/0/access-configs/0/external-ip",
                200,
                ip,
            ),
            Cloud::Azure => {
                let addresses = ["[2001:db8::5]", ip].map(|ip| json!({"frontendIpAddress": ip}));
                let balancer = json!({"loadbalancer": {"publicIpAddresses": addresses}});
                self.answer("/metadata/loadbalancer?api-version=2020-10-01", or(404), balancer);
            }
            Cloud::DigitalOcean => {
                let public =
                    json!({"ipv4": {"ip_address": ip}, "ipv6": {"ip_address": "2001:0DB8:0:0:0:0:0:5"}});
                let interfaces =
                    json!({"public": [public], "private": [{"ipv4": {"ip_address": "10.0.0.5"}}]});
                self.answer(
                    "/metadata/v1.json",
                    200,
                    json!({"droplet_id": 2756294, "region": "ams3", "interfaces": interfaces}),
                );
            }
        }
    }

    async fn accept(self, listener: TcpListener) {
        while let Ok((stream, _)) = listener.accept().await {
            let metadata = self.clone();
            let service = service_fn(move |request| {
                let (status, body) = metadata.respond(&request);
                let response = hyper::Response::builder().status(status).body(Full::new(Bytes::from(body)));
                std::future::ready(Ok::<_, Infallible>(response.unwrap()))
            });
            tokio::spawn(
                hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service),
            );
        }
    }

    fn respond(&self, request: &hyper::Request<Incoming>) -> (u16, String) {
        let has = |name: &str, value: &str| request.headers().get(name).is_some_and(|found| found == value);
        let path = request.uri().to_string();
        let is_allowed = match self.cloud {
            Cloud::Aws if path == "/latest/api/token" => {
                request.method() == "PUT"
                    && request.headers().contains_key("x-aws-ec2-metadata-token-ttl-seconds")
            }
            Cloud::Aws => has("x-aws-ec2-metadata-token", "session"),
            Cloud::Gcp => has("metadata-flavor", "Google"),
            Cloud::Azure => has("metadata", "true"),
            _ => true,
        };
        let mut state = self.state.lock().unwrap();
        state.requests += 1;
        match state.outage {
            Some(status) => (status, "sorry".to_owned()),
            None if !is_allowed => (401, String::new()),
            None => state.answers.get(&path).cloned().unwrap_or((404, "there is no such key".to_owned())),
        }
    }
}
