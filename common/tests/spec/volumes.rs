use muster_common::spec::Spec;
use muster_common::wire::{DiskChoice, DiskSize};

use crate::support::{K0S, POOLS, blueprint, problems, resolve};

fn spec(volumes: &str) -> String {
    format!("{K0S}{POOLS}host: {{volumes: [{volumes}]}}\n")
}

#[test]
fn a_size_has_both_readings_unless_it_says_which() {
    let fits = |text: &str, bytes: u64| {
        text.parse::<DiskSize>().unwrap().meanings().iter().any(|range| range.contains(&bytes))
    };
    for text in ["100G", "100 gb", "100GiB", "100Gi", "102400MiB"] {
        assert!(fits(text, 100 << 30) && !fits(text, 101 << 30) && !fits(text, 99 << 30), "{text}");
    }
    assert!(fits("100G", 100_000_000_000) && !fits("100GiB", 100_000_000_000));
    assert!(fits("1.92TB", 1_920_383_410_176) && fits("931.5G", 1_000_204_886_016));
    for text in ["100", "G", "0G", "-1G", "1,5T", "1.000G", "1.2.3G", "10K", "10 gigs", "99999999999999T"] {
        assert!(text.parse::<DiskSize>().is_err(), "{text}");
    }
}

#[test]
fn a_match_is_expanded_and_a_stored_one_reads_back() {
    let text = spec(
        "{match: {volumeId: '{{ vars.disk }}', size: 10 GB, rotational: no}, mount: /data/, format: XFS, \
         label: data, wipe: 0123456789E12345}",
    );
    let volume = resolve(&text, "workers", &[("disk", "VOL-0a")]).unwrap().setup.host.volumes.remove(0);
    let DiskChoice::Match(disk) = volume.disk else { panic!("{volume:?}") };
    assert_eq!(disk.to_string(), "{volumeId: vol-0a, size: 10GB, rotational: false}");
    assert_eq!((&*volume.mount, volume.wipe.as_deref()), ("/data", Some("0123456789e12345")));
    for value in ["", "../sda"] {
        assert!(resolve(&text, "workers", &[("disk", value)]).unwrap_err().cause.contains("volume's id"));
    }
    let stored = blueprint(&text).spec;
    assert_eq!(serde_json::from_value::<Spec>(serde_json::to_value(&stored).unwrap()).unwrap(), stored);
}

#[test]
fn two_volumes_share_a_disk_only_as_subvolumes() {
    let pair = "{device: /dev/b, mount: /a}, {device: '/dev/{{ vars.disk }}', mount: /b}";
    let reason = resolve(&spec(pair), "workers", &[("disk", "b")]).unwrap_err();
    assert_eq!(reason.cause, "the volumes /a and /b choose the same disk");
    let subvolume = pair.replace("/b}", "/b, options: [subvol=b]}");
    assert!(resolve(&spec(&subvolume), "workers", &[("disk", "b")]).is_ok());
}

#[test]
fn each_mistake_is_named() {
    for (fields, message) in [
        ("format: ext4", "needs `device` or `match`"),
        ("device: /dev/b, match: {size: 1G}", "not both"),
        ("match: {}", "names no property"),
        ("match: {size: 100}", "`100` is not a size"),
        ("match: {size: 1G, minSize: 1G}", "`size` or a range"),
        ("match: {minSize: 2T, maxSize: 1T}", "is above `maxSize`"),
        ("match: {serial: ''}", "not plain ASCII"),
        ("match: {size: 1G}}, {mount: /b, match: {size: 1G}", "chooses its disk just as /a does"),
        ("device: /dev/b, label: data", "needs `format`"),
        ("device: /dev/b, format: xfs, label: thirteen-long", "up to 12 letters"),
        ("device: /dev/b, format: ext4, wipe: true", "expected the fingerprint"),
        ("device: /dev/b, wipe: 0123456789abcdef", "needs `format`"),
        ("match: {label: a}, format: ext4, wipe: 0123456789abcdef", "would erase the label"),
    ] {
        let found = problems(spec(&format!("{{mount: /a, {fields}}}")));
        assert!(found.iter().any(|problem| problem.contains(message)), "{fields}: {found:?}");
    }
}
