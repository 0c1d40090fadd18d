use std::fs;

use rcgen::CertifiedKey;
use reqwest::{Certificate, Client};

use crate::support::coordinator::outcome;
use crate::support::*;

/// Writes its key, and returns its certificate.
fn issue(coordinator: &Coordinator, names: &[&str]) -> String {
    let names: Vec<_> = names.iter().map(|name| (*name).to_owned()).collect();
    let CertifiedKey { cert, signing_key } = rcgen::generate_simple_self_signed(names).unwrap();
    fs::write(coordinator.path("key.pem"), signing_key.serialize_pem()).unwrap();
    cert.pem()
}

/// Whether a client that offers ALPN, as browsers do, gets through under this name with only this root.
async fn trusts(coordinator: &Coordinator, name: &str, root: &str) -> bool {
    let client = Client::builder().tls_certs_only([Certificate::from_pem(root.as_bytes()).unwrap()]);
    let client = client.no_proxy().resolve(name, ([127, 0, 0, 1], coordinator.port).into()).build().unwrap();
    client.get(format!("https://{name}:{}/healthz", coordinator.port)).send().await.is_ok()
}

#[tokio::test]
async fn browsers_get_the_operators_certificate_and_its_renewal_while_others_keep_the_ca() {
    let mut coordinator = Coordinator::stopped().await;
    let names = ["localhost", "*.muster.example", "*.muster.internal", "*.default.svc"];
    let first = issue(&coordinator, &names);
    fs::write(coordinator.path("cert.pem"), &first).unwrap();
    let flags = ["--tls-cert", "cert.pem", "--tls-key", "key.pem", "--url", "https://localhost"];
    coordinator.start(&[&flags[..], &["--url", "https://other.example"]].concat()).await;
    let ca = coordinator.data("ca.crt");
    assert!(trusts(&coordinator, "localhost", &first).await);
    assert!(trusts(&coordinator, "www.muster.example", &first).await);
    for name in ["other.example", muster_common::wire::AGENT_SERVER_NAME, muster::tunnel::SERVER_NAME] {
        assert!(trusts(&coordinator, name, &ca).await, "{name}");
    }
    let mut login = coordinator.command(&["login", &format!("https://localhost:{}", coordinator.port)]);
    outcome(login.env("MUSTER_TOKEN", coordinator.data("admin.token")).output().await.unwrap()).unwrap();
    coordinator.apply(&spec(POOLS)).await.unwrap();
    Agent::enrolled(&coordinator, "demo/control", "c1").await.current().await;

    let second = issue(&coordinator, &names);
    eventually("a warning about the half-done renewal", async || {
        assert!(trusts(&coordinator, "localhost", &first).await);
        fs::read_to_string(coordinator.path("log")).unwrap().contains("the earlier certificate").then_some(())
    })
    .await;
    fs::write(coordinator.path("cert.pem"), &second).unwrap();
    eventually("the renewal", async || trusts(&coordinator, "localhost", &second).await.then_some(())).await;
}

#[tokio::test]
async fn unusable_settings_stop_the_start_with_their_cause() {
    let coordinator = Coordinator::stopped().await;
    fs::write(coordinator.path("other.pem"), issue(&coordinator, &["localhost"])).unwrap();
    fs::write(coordinator.path("ip.pem"), issue(&coordinator, &["127.0.0.1"])).unwrap();
    for (flags, cause) in [
        ("--tls-cert ip.pem", "--tls-key"),
        ("--tls-cert absent --tls-key key.pem", "cannot read the file of --tls-cert"),
        ("--tls-cert key.pem --tls-key key.pem", "key.pem holds no certificate"),
        ("--tls-cert ip.pem --tls-key ip.pem", "ip.pem holds no private key"),
        ("--tls-cert other.pem --tls-key key.pem", "not a usable key for the first certificate"),
        ("--tls-cert ip.pem --tls-key key.pem", "no DNS name"),
        ("--oidc-admin group:ops", "--oidc-issuer"),
        ("--oidc-issuer http://id.example --oidc-client-id c --oidc-admin group:ops", "is not https"),
        ("--oidc-issuer http://127.0.0.1:1 --oidc-client-id c", "nobody could sign in"),
        (
            "--oidc-issuer http://127.0.0.1:1 --oidc-client-id c --oidc-admin *@example.com",
            "one whole e-mail",
        ),
    ] {
        assert_says(&coordinator.run(&format!("serve {flags}")).await.unwrap_err(), cause);
    }
}
