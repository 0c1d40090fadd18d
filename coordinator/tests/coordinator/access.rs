pub mod browser;
mod certificate;
mod claims;
mod oidc;
mod routes;
mod sessions;
mod tokens;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use muster::store::{Admission, Database, LockedStore, MasterKey};
use muster_common::secret::Secret;
use muster_common::timestamp::Timestamp;
use muster_common::wire::{Identity, RefusalCode, Renew, route};
use reqwest::Method;

use crate::support::agent::send;
use crate::support::coordinator::outcome;
use crate::support::*;

#[tokio::test]
async fn the_committed_openapi_document_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/openapi.json");
    let generated = muster::api::openapi().to_pretty_json().unwrap() + "\n";
    if std::env::var_os("MUSTER_UPDATE_DOCS").is_some() {
        fs::write(path, &generated).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == generated, "run the tests with MUSTER_UPDATE_DOCS=1");
}

#[tokio::test]
async fn only_controllers_get_controller_secrets_and_strangers_get_nothing() {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    let controller = Agent::enrolled(&coordinator, "demo/control", "c1").await.current().await;
    let worker = Agent::enrolled(&coordinator, "demo/workers", "c1").await.current().await;
    let secrets = controller.credentials.controller.unwrap();
    assert_eq!(secrets.pki["ca.crt"].expose(), worker.credentials.server_ca);
    let sent_to_worker = serde_json::to_string(&worker).unwrap();
    assert!(!sent_to_worker.contains("PRIVATE KEY") && !sent_to_worker.contains(secrets.token.expose()));
    assert_eq!(Agent::new(&coordinator, "x").next().await.unwrap_err().code, RefusalCode::Unauthorized);

    let elsewhere = Coordinator::with_cluster(POOLS).await;
    let mut foreigner = Agent::new(&coordinator, "x");
    foreigner.enroll(&coordinator.token("demo/workers").await).await.unwrap();
    let wrong_ca = foreigner.request(Method::GET, route::TIME).build_split();
    let mut request = wrong_ca.1.unwrap();
    request.url_mut().set_port(Some(elsewhere.port)).unwrap();
    assert!(format!("{:?}", wrong_ca.0.execute(request).await.unwrap_err()).contains("UnknownIssuer"));
}

#[tokio::test]
async fn an_expired_certificate_may_only_renew() {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    let mut agent = Agent::enrolled(&coordinator, "demo/workers", "w1").await;
    let database = coordinator
        .database
        .as_ref()
        .map_or(Database::Sqlite(coordinator.path("data/muster.db")), |url| url.parse().unwrap());
    let key = MasterKey::parse(&Secret::new(coordinator.data("master.key").trim())).unwrap();
    let store = LockedStore::open(&database).await.unwrap().unlock(key);
    let mut session = store.write().await.unwrap();
    let mut node = session.nodes_named("w1").await.unwrap().remove(0);
    node.admission = Admission::Admitted { certificate_expires: Timestamp::from_millis(0) };
    session.save_node(&node).await.unwrap();
    session.commit().await.unwrap();

    assert_eq!(agent.next().await.unwrap_err().code, RefusalCode::CertificateExpired);
    let renew = |csr| send(agent.request(Method::POST, route::RENEW).json(&Renew { csr }));
    assert_eq!(
        renew(Agent::new(&coordinator, "other").csr()).await.unwrap_err().code,
        RefusalCode::BadRequest
    );
    agent.identity = Some(renew(agent.csr()).await.unwrap().json::<Identity>().await.unwrap());
    assert_eq!(agent.current().await.name.as_str(), "w1");
}

#[tokio::test]
async fn plain_http_serves_health_and_nothing_private() {
    let coordinator = Coordinator::started().await;
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let get = |path: &str| client.get(format!("http://127.0.0.1:{}{path}", coordinator.port));
    assert_eq!(send(get("/healthz")).await.unwrap().text().await.unwrap(), "ok\n");
    let refusal =
        send(get("/api/v1/clusters").bearer_auth(coordinator.data("admin.token").trim())).await.unwrap_err();
    assert_eq!(refusal.message, "this route needs https");
    assert_eq!(send(get("/download/agent/..%2Fmaster.key")).await.unwrap_err().code, RefusalCode::BadRequest);
}

#[tokio::test]
async fn login_checks_the_ca_and_the_token_and_is_remembered() {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    let (url, token, ca) =
        (coordinator.url(), coordinator.data("admin.token"), format!("sha256:{}", coordinator.ca()));
    let elsewhere = async |arguments: &[&str], variables: &[(&str, &str)]| {
        outcome(
            coordinator
                .command(arguments)
                .env_remove("MUSTER_DATA_DIR")
                .envs(variables.to_vec())
                .output()
                .await
                .unwrap(),
        )
    };
    let wrong_ca = elsewhere(&["login", &url, "--ca", &"0".repeat(64)], &[("MUSTER_TOKEN", &token)]).await;
    assert_says(&wrong_ca.unwrap_err(), "does not have the CA");
    let wrong_token = elsewhere(&["login", &url, "--ca", &ca], &[("MUSTER_TOKEN", "guess")]).await;
    assert_says(&wrong_token.unwrap_err(), "the token is wrong");
    let by_variables = [("MUSTER_URL", &*url), ("MUSTER_TOKEN", &token), ("MUSTER_CA", "data/ca.crt")];
    assert_says(&elsewhere(&["get", "clusters"], &by_variables).await.unwrap(), "demo");

    elsewhere(&["login", &url, "--ca", &ca], &[("MUSTER_TOKEN", &token)]).await.unwrap();
    assert_says(&elsewhere(&["get", "clusters"], &[]).await.unwrap(), "demo");
    assert_eq!(
        fs::metadata(coordinator.path(".config/muster/login.json")).unwrap().permissions().mode() & 0o777,
        0o600
    );
}
