use serde_json::{Value, json};

use super::*;
use crate::testing::{Machine, Metadata};

async fn in_cloud(cloud: Cloud) -> (Machine, Metadata) {
    let machine = Machine::bare();
    let metadata = Metadata::start(&machine, cloud).await;
    (machine, metadata)
}

async fn read_by(machine: &Machine) -> CloudFacts {
    ask(&machine.root, detect(&machine.root).unwrap(), true).await
}

#[test]
fn the_firmware_tells_the_cloud() {
    let aws = Some(Cloud::Aws);
    for (files, expected) in [
        (&[("board_asset_tag", "i-0123456789abcdef0")][..], aws),
        (&[("sys_vendor", "Xen"), ("product_uuid", "EC2E1916-9099-7CAF-FD21-012345ABCDEF")], aws),
        (&[("sys_vendor", "Xen"), ("product_uuid", "45E12AEC-DCD1-B213-94ED-012345ABCDEF")], aws),
        (&[("sys_vendor", "QEMU"), ("product_uuid", "ec2e1916-9099-7caf-fd21-012345abcdef")], None),
        (&[("chassis_asset_tag", "OpenTelekomCloud"), ("product_uuid", "ec2e1916")], Some(Cloud::OpenStack)),
        (&[("product_serial", "GoogleCloud-0A1B")], Some(Cloud::Gcp)),
        (&[("sys_vendor", "Microsoft Corporation"), ("board_asset_tag", "i-series")], None),
        (&[], None),
    ] {
        let machine = Machine::bare();
        files.iter().for_each(|(name, text)| machine.write(&format!("/sys/class/dmi/id/{name}"), text));
        assert_eq!(detect(&machine.root), expected, "{files:?}");
        machine.write("/etc/muster/metadata", "\u{feff}Off\r\n");
        assert_eq!(detect(&machine.root), None);
    }
}

#[tokio::test]
async fn each_cloud_describes_its_machine() {
    let azure =
        "azure:///subscriptions/s/resourceGroups/shop/providers/Microsoft.Compute/virtualMachines/VM1";
    for (cloud, expected) in [
        (Cloud::Aws, ["i-0abc", "eu-west-1", "eu-west-1a", "t3.small", "aws:///eu-west-1a/i-0abc"]),
        (Cloud::Hetzner, ["4711", "fsn1", "fsn1-dc14", "-", "hcloud://4711"]),
        (Cloud::OpenStack, ["d8e0-2d56", "-", "Hall 2", "m1.small (SSD)", "openstack:///d8e0-2d56"]),
        (
            Cloud::Gcp,
            [
                "9223372036854775809",
                "europe-west1",
                "europe-west1-b",
                "e2-small",
                "gce://shop/europe-west1-b/vm-1",
            ],
        ),
        (Cloud::Azure, ["02aa-b8a4", "westeurope", "westeurope-2", "Standard_B2s", azure]),
        (Cloud::DigitalOcean, ["2756294", "ams3", "-", "-", "digitalocean://2756294"]),
    ] {
        let (machine, _metadata) = in_cloud(cloud).await;
        let mut facts = read_by(&machine).await;
        assert_eq!((facts.name, &facts.trouble), (cloud, &None));
        assert_eq!(facts.words_mut().map(|word| word.clone().unwrap_or("-".into())), expected);
        let ipv6 = if cloud == Cloud::OpenStack { Value::Null } else { json!("2001:db8::5") };
        let addresses = json!([facts.private_ipv4, facts.public_ipv4, facts.public_ipv6]);
        assert_eq!(addresses, json!(["10.0.0.5", "203.0.113.5", ipv6]), "{cloud}");
    }
}

#[tokio::test]
async fn no_value_is_no_trouble_but_a_failing_service_is() {
    for &cloud in Cloud::ALL {
        let (machine, metadata) = in_cloud(cloud).await;
        metadata.set_public_ipv4("");
        let facts = read_by(&machine).await;
        assert_eq!(
            (facts.public_ipv4, facts.trouble, facts.instance_id.is_some()),
            (None, None, true),
            "{cloud}"
        );
        for (status, part) in
            [(503, "it answered 503 Service Unavailable"), (302, "302"), (404, "it gives no ")]
        {
            metadata.set_outage(Some(status));
            let mut facts = read_by(&machine).await;
            let trouble = facts.trouble.take().unwrap();
            assert!(trouble.contains(part), "{cloud}: {trouble}");
            assert_eq!(facts, CloudFacts::of(cloud));
        }
    }
}

#[tokio::test]
async fn an_answer_that_is_no_value_is_neither_used_nor_quoted() {
    const ZONE: &str = "/hetzner/v1/metadata/availability-zone";
    let (machine, metadata) = in_cloud(Cloud::Hetzner).await;
    for (body, expected) in [
        ("<html>hunter2</html>".to_owned(), format!("the value of {ZONE} makes no sense")),
        ("a".repeat(2 << 20), format!("GET {ZONE}: the answer broke off: length limit exceeded")),
    ] {
        metadata.answer(ZONE, 200, body);
        let facts = read_by(&machine).await;
        assert_eq!((facts.zone, facts.trouble), (None, Some(expected)));
        assert_eq!(facts.provider_id.unwrap(), "hcloud://4711");
    }
    metadata.answer(ZONE, 404, "availability zone not found");
    let facts = read_by(&machine).await;
    assert_eq!((facts.zone, facts.region, facts.trouble), (None, None, None));
}

#[tokio::test]
async fn a_wrong_setting_is_named_and_nothing_is_asked() {
    let (machine, metadata) = in_cloud(Cloud::Aws).await;
    machine.write("/etc/muster/metadata", "of");
    let trouble = read_by(&machine).await.trouble.unwrap();
    assert!(trouble.starts_with("/etc/muster/metadata holds neither `off` nor an address"), "{trouble}");
    assert_eq!(metadata.requests(), 0);
}

#[tokio::test]
async fn an_openstack_server_on_a_public_network_needs_no_floating_ip() {
    let (machine, metadata) = in_cloud(Cloud::OpenStack).await;
    metadata.set_public_ipv4("");
    metadata.answer("/latest/meta-data/local-ipv4", 200, "198.18.0.5");
    let facts = read_by(&machine).await;
    assert_eq!(json!([facts.private_ipv4, facts.public_ipv4]), json!([null, "198.18.0.5"]));
}

#[tokio::test]
async fn the_config_drive_stands_in_for_a_service_that_is_down() {
    let (machine, metadata) = in_cloud(Cloud::OpenStack).await;
    machine.write("/dev/disk/by-label/config-2/openstack/latest/meta_data.json", r#"{"uuid": "from-drive"}"#);
    machine.write("/dev/disk/by-label/config-2/ec2/latest/meta-data.json", r#"{"instance-type": "m1.tiny"}"#);
    machine.program("mount", r#"cp -r "$3/." "$4""#);
    machine.program("umount", "");
    assert_eq!(read_by(&machine).await.instance_id.unwrap(), "d8e0-2d56");
    assert!(machine.calls("mount").is_empty());

    metadata.set_outage(Some(503));
    let facts = read_by(&machine).await;
    assert_eq!(
        json!([facts.provider_id, facts.instance_type]),
        json!(["openstack:///from-drive", "m1.tiny"])
    );
    assert_eq!(machine.calls("umount"), ["umount /run/muster/config-drive/mount"]);
    assert_eq!(machine.mode("/run/muster/config-drive"), 0o700);
}

#[tokio::test]
async fn the_identity_document_is_passed_on_byte_for_byte() {
    let (machine, metadata) = in_cloud(Cloud::Aws).await;
    assert_eq!(aws::identity(&machine.root).await.unwrap(), None);
    metadata.answer("/latest/dynamic/instance-identity/document", 200, "{\n  \"a\" : 1\n}\n");
    metadata.answer("/latest/dynamic/instance-identity/rsa2048", 200, "AAAA\nBBBB");
    let identity = aws::identity(&machine.root).await.unwrap();
    assert_eq!(
        json!(identity),
        json!({"document": "{\n  \"a\" : 1\n}\n", "signature": "", "rsa2048": "AAAA\nBBBB"})
    );
}
