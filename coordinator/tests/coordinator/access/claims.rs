//! What a machine says of itself decides nothing but its host name, and is never syntax.

use muster_common::distro::Role;
use muster_common::wire::*;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa};
use reqwest::Method;
use serde_json::json;

use crate::support::agent::send;
use crate::support::*;

const SYNTAX: &str = "x\"\n'$(id)`id`; root: {{ vars.hidden }} <script>\u{1b}[2J../..";

#[tokio::test]
async fn a_newcomer_chooses_neither_role_pool_variables_nor_what_its_certificate_says() {
    let file = "host: {files: [{path: /rack, template: true, content: '{{ vars.rack }}'}]}";
    let coordinator = Coordinator::with_cluster(&format!("{POOLS}{file}")).await;
    let (token, mut agent) =
        (coordinator.token("demo/workers --var rack=7").await, Agent::new(&coordinator, "w1"));
    let mut wishes = CertificateParams::new([AGENT_SERVER_NAME.to_owned()]).unwrap();
    wishes.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    wishes.distinguished_name.push(DnType::OrganizationName, "system:masters");
    let claims = json!({"role": "controller", "pool": "control", "name": "c1", "vars": {"rack": "9"}});
    let with_claims = |mut message: serde_json::Value| {
        message.as_object_mut().unwrap().extend(claims.as_object().unwrap().clone());
        message
    };
    let (csr, facts) = (
        wishes.serialize_request(&agent.key).unwrap().pem().unwrap(),
        with_claims(json!(agent.report.facts)),
    );
    for path in [route::ENROLL, route::RENEW] {
        let request = with_claims(json!({"token": token, "csr": csr, "facts": facts}));
        let identity: Identity =
            send(agent.request(Method::POST, path).json(&request)).await.unwrap().json().await.unwrap();
        let (_, pem) = x509_parser::pem::parse_x509_pem(identity.certificate.as_bytes()).unwrap();
        let certificate = pem.parse_x509().unwrap();
        agent.identity = Some(identity.clone());
        let cluster = agent.current().await.cluster;
        assert_eq!(certificate.subject().to_string(), format!("CN={}, O={cluster}", identity.id));
        let usage = certificate.extended_key_usage().unwrap().unwrap().value;
        assert!(usage.client_auth && !usage.server_auth && !certificate.is_ca());
        assert!(certificate.subject_alternative_name().unwrap().is_none());
    }

    // Nor by saying that it has founded the cluster, or under another host name.
    agent.report.facts.hostname = "c1".to_owned();
    agent.report.standing = Standing { prepared: true, serving: true, joined: true, ..Default::default() };
    agent.report.standing.grant = Some(muster_common::ids::GrantId(1));
    send(agent.request(Method::POST, route::REPORT).json(&with_claims(json!(agent.report)))).await.unwrap();
    let assignment = agent.current().await;
    let Pending::Ready(setup) = &assignment.setup else { panic!("no setup") };
    assert_eq!((assignment.role, assignment.name.as_str()), (Role::Worker, "w1"));
    assert_eq!((&setup.host.files[0].content.0[..], assignment.credentials.controller), (&b"7"[..], None));
    assert!(matches!(assignment.order, Order::Wait { .. }) && assignment.tasks.is_empty());
    assert_eq!(coordinator.events("founded").await, [""; 0]);
}

#[tokio::test]
async fn facts_become_plain_words_and_variables_are_checked_where_they_land() {
    let facts = ["hostname", "os", "osVersion", "instanceId", "instanceType", "region", "zone"];
    let content: String = facts.map(|name| format!("{{{{ facts.{name} }}}} ")).concat();
    let with = |field: &str| spec(&format!("{POOLS}vars: {{hidden: hunter2}}\n{field}"));
    let coordinator = Coordinator::started().await;
    let files = format!(
        "[{{path: /a, template: true, content: '{content}'}}, {{path: /b, template: true, content: '{{{{ vars.v }}}}'}}]"
    );
    coordinator.apply(&with(&format!("host: {{files: {files}}}"))).await.unwrap();
    let asked = coordinator
        .api(Method::POST, "clusters/demo/pools/workers/user-data")
        .json(&json!({"vars": {"v": SYNTAX}}));
    let script = send(asked).await.unwrap().json::<serde_json::Value>().await.unwrap()["userData"].take();
    let script = script.as_str().unwrap();
    assert!(!script.contains("$(id)"));

    let (mut agent, mut cloud) = (Agent::new(&coordinator, SYNTAX), CloudFacts::of(Cloud::Aws));
    cloud.words_mut().into_iter().for_each(|word| *word = Some(SYNTAX.to_owned()));
    let own = &mut agent.report.facts;
    (own.os, own.os_version, own.cloud) = (SYNTAX.to_owned(), SYNTAX.to_owned(), Some(cloud));
    agent.enroll(script.split_whitespace().find(|word| word.starts_with("mst1.")).unwrap()).await.unwrap();
    let Pending::Ready(setup) = agent.current().await.setup else { panic!("no setup") };
    let [from_facts, from_variable] =
        [0, 1].map(|n| String::from_utf8(setup.host.files[n].content.0.clone()).unwrap());
    let word = "x-----id--id---root-----vars.hidden-----script---2J..-..";
    assert_eq!((from_facts, &*from_variable), (format!("{word} ").repeat(facts.len()), SYNTAX));

    for (field, name) in [
        ("labels: {a: '{{ vars.v }}'}", "label a"),
        ("externalIP: '{{ vars.v }}'", "externalIP"),
        ("nodeIP: {interface: '{{ vars.v }}'}", "nodeIP"),
        ("host: {hostname: '{{ vars.v }}'}", "hostname"),
        ("host: {volumes: [{device: '/dev/{{ vars.v }}', mount: /m}]}", "device"),
        ("host: {network: [{interface: eth1, addresses: ['{{ vars.v }}']}]}", "address"),
    ] {
        coordinator.apply(&with(field)).await.unwrap();
        let Pending::Awaited(reason) = agent.current().await.setup else { panic!("{field} took it") };
        assert_says(&reason.cause, name);
        assert!(!reason.cause.contains(['\n', '\u{1b}']) && !reason.cause.contains("hunter2"));
    }
}
