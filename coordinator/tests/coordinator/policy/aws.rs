use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::join_all;
use muster_common::timestamp::Timestamp;
use muster_common::wire::AwsIdentity;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;

const ACCOUNT: &str = "012345678901";
const REGION: &str = "xx-test-1";

/// Signs as AWS does, with a key of its own.
struct Signer(TempDir);

impl Signer {
    fn new() -> Self {
        let signer = Self(TempDir::new().unwrap());
        signer.openssl("req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key -out certificate");
        signer
    }

    fn openssl(&self, line: &str) -> Vec<u8> {
        let output = Command::new("openssl").args(line.split(' ')).current_dir(&self.0).output();
        let output = output.expect("these tests need openssl");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    fn policy(&self) -> Value {
        let pem = std::fs::read_to_string(self.0.path().join("certificate")).unwrap();
        json!({"aws": {"accounts": [ACCOUNT], "certificates": {REGION: pem}}})
    }

    /// An instance that was launched just now, but for `changes` to its document.
    fn instance(&self, coordinator: &Coordinator, id: &str, changes: Value) -> Agent {
        let mut document = json!({"accountId": ACCOUNT, "instanceId": id, "region": REGION, "pendingTime": Timestamp::now()});
        document.as_object_mut().unwrap().extend(changes.as_object().cloned().unwrap_or_default());
        let document = format!("{document:#}");
        std::fs::write(self.0.path().join("document"), &document).unwrap();
        let ber = self.openssl(
            "cms -sign -binary -nodetach -stream -nocerts -md sha256 -outform DER -in document -signer certificate -inkey key",
        );
        assert_eq!(ber[..2], [0x30, 0x80], "its length is indefinite");
        let lines: Vec<_> = ber.chunks(57).map(|line| BASE64_STANDARD.encode(line)).collect();
        let mut agent = Agent::new(coordinator, id);
        agent.aws = Some(AwsIdentity { document, signature: String::new(), rsa2048: lines.join("\n") });
        agent
    }
}

async fn with_policy() -> (Signer, Coordinator, String) {
    let signer = Signer::new();
    let coordinator = Coordinator::with_cluster(&pools(&signer.policy().to_string())).await;
    let token = coordinator.token("demo/edge").await;
    (signer, coordinator, token)
}

fn started(minutes_ago: i64) -> Value {
    json!({"pendingTime": Timestamp::from_millis(Timestamp::now().millis() - minutes_ago * 60_000)})
}

#[tokio::test]
async fn only_a_recent_document_that_is_signed_for_a_listed_account_admits() {
    let (signer, coordinator, token) = with_policy().await;
    for (changes, cause) in [
        (json!({"accountId": "999999999999"}), "instance i-1 is of account 999999999999"),
        (json!({"region": "us-east-1"}), "not signed with AWS's key for us-east-1"),
        (json!({"region": "xx-new-1"}), "no certificate for the region xx-new-1"),
        (json!({"instanceId": null}), "identity document cannot be read"),
        (started(61), "more than 1h ago"),
        (started(-20), "set the coordinator's clock"),
    ] {
        assert_refused(&coordinator, &mut signer.instance(&coordinator, "i-1", changes), &token, cause).await;
    }
    assert_refused(&coordinator, &mut Agent::new(&coordinator, "box"), &token, "sent no identity document")
        .await;
    assert!(coordinator.get("nodes").await.is_empty());

    signer.instance(&coordinator, "i-1", started(59)).enroll(&token).await.unwrap();
    assert_eq!(coordinator.node("i-1").await["awsInstance"], "i-1");
}

#[tokio::test]
async fn a_document_that_was_altered_or_cut_short_is_refused() {
    let (signer, coordinator, token) = with_policy().await;
    let mut agent = signer.instance(&coordinator, "i-1", json!({"accountId": "912345678901"}));
    let mut aws = agent.aws.clone().unwrap();
    aws.document = aws.document.replace("912345678901", ACCOUNT);
    agent.aws = Some(aws.clone());
    assert_refused(&coordinator, &mut agent, &token, "is not the one that was signed").await;

    let mut ber = BASE64_STANDARD.decode(aws.rsa2048.replace('\n', "")).unwrap();
    let at = ber.windows(12).position(|bytes| bytes == b"912345678901").unwrap();
    ber[at] = b'0';
    for (bytes, cause) in
        [(&ber[..], "is not signed with"), (&ber[..ber.len() - 9], "cannot be read"), (&[], "cannot be read")]
    {
        agent.aws = Some(AwsIdentity { rsa2048: BASE64_STANDARD.encode(bytes), ..aws.clone() });
        assert_refused(&coordinator, &mut agent, &token, cause).await;
    }
}

#[tokio::test]
async fn an_instance_enrolls_once_until_it_is_released() {
    let (signer, mut coordinator, token) = with_policy().await;
    let other = spec(&pools(&signer.policy().to_string())).replace("name: demo", "name: other");
    coordinator.apply(&other).await.unwrap();
    let elsewhere = coordinator.token("other/edge").await;
    let mut first = signer.instance(&coordinator, "i-1", Value::Null);
    let id = first.enroll(&token).await.unwrap().id;
    first.identity = None;
    assert_eq!(first.enroll(&token).await.unwrap().id, id);

    let (mut replay, spent) =
        (signer.instance(&coordinator, "i-1", Value::Null), "has enrolled before, as demo/i-1");
    assert_refused(&coordinator, &mut replay, &token, spent).await;
    assert_says(&coordinator.run("node release i-1").await.unwrap_err(), "muster node remove demo/i-1");
    coordinator.run("node remove i-1 --yes").await.unwrap();
    assert_refused(&coordinator, &mut replay, &token, spent).await;
    coordinator.run("delete demo --yes").await.unwrap();
    coordinator.kill().await;
    coordinator.start(&[]).await;
    assert_refused(&coordinator, &mut replay, &elsewhere, spent).await;

    assert_says(&coordinator.run("node release i-2").await.unwrap_err(), "has not enrolled");
    coordinator.run("node release i-1").await.unwrap();
    let mut rivals: Vec<_> = (0..4).map(|_| signer.instance(&coordinator, "i-1", Value::Null)).collect();
    let results = join_all(rivals.iter_mut().map(|rival| rival.enroll(&elsewhere))).await;
    assert_eq!(results.iter().flatten().count(), 1);
}

#[tokio::test]
async fn an_instance_takes_a_controllers_freed_seat_however_long_it_has_waited() {
    let signer = Signer::new();
    let pools = |max_age: &str| {
        let mut policy = signer.policy();
        policy["aws"]["maxAge"] = max_age.into();
        format!("pools: {{control: {{role: controller+worker, count: 1, enrollment: {policy}}}}}")
    };
    let coordinator = Coordinator::with_cluster(&pools("3h")).await;
    let token = coordinator.token("demo/control").await;
    signer.instance(&coordinator, "i-1", Value::Null).enroll(&token).await.unwrap();
    let mut successor = signer.instance(&coordinator, "i-2", started(120));
    assert_says(&successor.enroll(&token).await.unwrap_err().message, "is full");

    coordinator.apply(&spec(&pools("5m"))).await.unwrap();
    coordinator.run("node remove i-1 --yes").await.unwrap();
    let mut late = signer.instance(&coordinator, "i-2", started(120));
    assert_refused(&coordinator, &mut late, &token, "more than 5m ago").await;
    successor.enroll(&token).await.unwrap();
}

#[tokio::test]
async fn an_instance_stands_in_for_no_other_approval() {
    let signer = Signer::new();
    let mut manual = signer.policy();
    manual["approval"] = "manual".into();
    let rest = format!("  gated: {{role: worker, enrollment: {manual}}}\nnodes: {{i-1: {{vars: {{a: b}}}}}}");
    let coordinator = Coordinator::with_cluster(&(pools(&signer.policy().to_string()) + &rest)).await;
    for (id, pool) in [("i-1", "demo/edge"), ("i-2", "demo/gated")] {
        let (mut agent, token) =
            (signer.instance(&coordinator, id, Value::Null), coordinator.token(pool).await);
        assert_says(&agent.enroll(&token).await.unwrap_err().message, "needs approval");
        coordinator.run(&format!("node approve {id}")).await.unwrap();
        agent.enroll(&token).await.unwrap();
    }

    // A pool that lists no accounts has no reason to trust any.
    Agent::enrolled(&coordinator, "demo/control", "first").await;
    coordinator.run("node remove first --yes").await.unwrap();
    let token = coordinator.token("demo/control").await;
    let refusal = signer.instance(&coordinator, "i-3", Value::Null).enroll(&token).await.unwrap_err();
    assert_says(&refusal.message, "has been full");
}
