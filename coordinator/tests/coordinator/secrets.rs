//! A marker in every secret, through a cluster's whole life, is in nothing that a reader or a thief gets.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use muster_common::wire::{NodeState, Reason};
use reqwest::{Method, header};
use serde_json::json;

use crate::access::browser::{Browser, ask, new_token};
use crate::store::all_cells;
use crate::support::*;
use crate::{backups, recovery};

const MARKER: &str = "zzplanted";
const PLANTED: &str = r#"
vars: {password: zzplanted-variable}
proxy: {https: "http://me:zzplanted-proxy@proxy.example.com:3128"}
registries: {registry.example.com: {auth: {username: me, password: zzplanted-registry}}}
config: {storage: {type: kine, kine: {dataSource: "postgres://me:zzplanted-datastore@db.example.com/k0s"}}}
charts: [{name: app, repo: "https://charts.example.com", chart: app, version: 1.0.0, values: {a: zzplanted-chart}}]
manifests: ["apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {a: zzplanted-manifest}"]
host:
  files:
    - {path: /inline, content: zzplanted-file, secret: true}
    - {path: /source, source: key.txt, secret: true}
    - {path: /filled, content: "{{ vars.password }} {{ vars.rack }}", template: true}
  users: [{name: ops, passwordHash: "$6$salt$zzplantedhashxxxxxxxxxxxxxxx"}]
  environment: {DB_PASSWORD: zzplanted-environment}
  units: [{name: app, content: "[Service]\nExecStart=/bin/app zzplanted-unit"}]
  run: [echo zzplanted-script]
  hooks: {upgrade: {before: [echo zzplanted-hook]}}
"#;

/// By where each was seen.
#[derive(Default)]
struct Sightings(BTreeMap<String, String>);

impl Sightings {
    fn note(&mut self, place: &str, text: &str) {
        *self.0.entry(place.to_owned()).or_default() += text;
    }

    /// Both of its streams, whether or not it succeeds.
    async fn run(&mut self, coordinator: &Coordinator, line: &str) -> bool {
        let output = coordinator.command(&line.split(' ').collect::<Vec<_>>()).output().await.unwrap();
        self.note(line, &String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
        output.status.success()
    }

    async fn look_around(&mut self, coordinator: &Coordinator, browser: &Browser) {
        let api = "api-tokens certificates clusters clusters/demo clusters/demo/ports clusters/demo/rollout events \
                   metrics nodes nodes/c1 nodes/w1 tokens";
        let pages = [
            "/",
            "/events",
            "/access",
            "/clusters/demo",
            "/clusters/demo/nodes/c1",
            "/clusters/demo/nodes/w1",
        ];
        for path in api.split(' ').map(|route| format!("/api/v1/{route}")).chain(pages.map(String::from)) {
            let request =
                browser.ask(coordinator, &format!("GET {path}")).header(header::ACCEPT, "text/html");
            self.note(
                &path,
                &request.send().await.unwrap().error_for_status().unwrap().text().await.unwrap(),
            );
        }
        self.note("database", &all_cells(coordinator).await.join("\n"));
        self.read_files(coordinator);
    }

    fn read_files(&mut self, coordinator: &Coordinator) {
        let logs = ["log", "screen"].map(|name| coordinator.path(name));
        for file in files_below(&coordinator.path("data")).into_iter().chain(logs.clone()) {
            let (Ok(bytes), Ok(found)) = (fs::read(&file), file.metadata()) else { continue };
            let is_private = found.permissions().mode() & 0o077 == 0;
            assert!(is_private || bytes.is_empty() || logs.contains(&file), "{}", file.display());
            if !file.ends_with("master.key") && !file.ends_with("admin.token") {
                self.note(&file.display().to_string(), &String::from_utf8_lossy(&bytes));
            }
        }
    }

    fn places_with(&self, secret: &str) -> Vec<&str> {
        // In base64 it has one of three forms, by where it starts.
        let encoded =
            |skip: usize| STANDARD.encode(&secret.as_bytes()[skip..][..(secret.len() - skip) / 3 * 3]);
        let forms = [secret.to_owned(), encoded(0), encoded(1), encoded(2), hex::encode(secret)];
        let has_it = |text: &String| forms.iter().any(|form| text.contains(form));
        self.0.iter().filter(|(_, text)| has_it(text)).map(|(place, _)| place.as_str()).collect()
    }
}

#[tokio::test]
async fn no_planted_or_generated_secret_is_in_a_log_an_event_a_page_or_the_database() {
    let (mut coordinator, mut seen) = (Coordinator::stopped().await, Sightings::default());
    let with_login = |path| coordinator.mirror.url.replace("//", "//me:zzplanted-url@") + path;
    let (webhook, mirror) = (with_login("/hook?zzplanted-query"), with_login("/"));
    fs::write(coordinator.path("muster-agent-amd64"), "#!/bin/sh\n").unwrap();
    let serve = [
        "--agent-dir",
        ".",
        "--webhook-url",
        &webhook,
        "--webhook-secret",
        "zzplanted-hmac",
        "--mirror",
        &mirror,
    ];
    coordinator.start(&serve).await;
    let write_spec = |coordinator: &Coordinator, planted: &str| {
        fs::write(coordinator.path("spec.yaml"), spec(&format!("{POOLS}{planted}"))).unwrap();
    };
    fs::write(coordinator.path("key.txt"), "zzplanted-source").unwrap();
    write_spec(&coordinator, PLANTED);
    for line in ["validate -f spec.yaml", "diff -f spec.yaml", "apply -f spec.yaml"] {
        assert!(seen.run(&coordinator, line).await, "{}", seen.0[line]);
    }
    let api_token = new_token(&coordinator, "boss --role admin").await;
    let browser = Browser::signed_in(&coordinator, &api_token).await;

    let mut c1 = recovery::join(&coordinator, "control", "c1", 1).await;
    let token = coordinator.token("demo/workers --var rack=zzplanted-bound").await;
    let mut w1 = Agent::new(&coordinator, "w1");
    w1.enroll(&token).await.unwrap();
    (w1.report.state, w1.report.reason) = (NodeState::Failed, Some(Reason::new("on purpose")));
    w1.tell().await;
    // A secret where another belongs is a common slip.
    Agent::new(&coordinator, "slip").enroll(&api_token).await.unwrap_err();
    let login = ask(&coordinator, "POST /api/v1/session").json(&json!({"token": token}));
    seen.note("a failed login", &login.send().await.unwrap().text().await.unwrap());
    let assignment = c1.current().await;
    assert!(serde_json::to_string(&assignment).unwrap().matches(MARKER).count() >= 9);
    seen.look_around(&coordinator, &browser).await;

    write_spec(&coordinator, &PLANTED.replace("zzplanted-", "zzplanted-new-"));
    for line in [
        "diff -f spec.yaml",
        "diff -f spec.yaml -o json",
        "apply -f spec.yaml",
        "describe c1",
        "describe demo",
    ] {
        assert!(seen.run(&coordinator, line).await, "{}", seen.0[line]);
    }
    write_spec(&coordinator, &PLANTED.replace(": zzplanted", ": !zzplanted"));
    assert!(!seen.run(&coordinator, "apply -f spec.yaml").await);
    c1.report.standing.term = Some(Default::default());
    c1.tell().await;
    backups::back_up(&coordinator, &mut c1).await;
    recovery::back_up(&coordinator).await;
    seen.note("backup", &String::from_utf8_lossy(&fs::read(coordinator.path("backup.age")).unwrap()));
    coordinator
        .api(Method::POST, "clusters/demo/kubeconfig")
        .json(&json!({}))
        .send()
        .await
        .unwrap()
        .error_for_status()
        .unwrap();
    seen.look_around(&coordinator, &browser).await;
    for line in ["node remove w1 --yes", "delete demo --yes", "get events"] {
        assert!(seen.run(&coordinator, line).await, "{}", seen.0[line]);
    }
    seen.read_files(&coordinator);

    // What is no secret is found by the same search.
    assert!(
        seen.places_with("on purpose").contains(&"database")
            && seen.places_with("on purpose").contains(&"/events")
    );
    let (credentials, own) =
        (assignment.credentials, ["master.key", "admin.token"].map(|name| coordinator.data(name)));
    let controller = credentials.controller.unwrap();
    let session = browser.cookie.split_once('=').unwrap().1;
    let generated = [&token[18..], &api_token, session, own[0].trim(), own[1].trim()];
    let of_the_cluster = [controller.token.expose(), credentials.worker_token.expose(), "PRIVATE KEY"];
    for secret in [MARKER].into_iter().chain(generated).chain(of_the_cluster) {
        assert_eq!(seen.places_with(secret), [""; 0], "{secret}");
    }
}
