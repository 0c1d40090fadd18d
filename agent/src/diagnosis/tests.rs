use super::*;
use crate::halt::Halt;
use crate::system::Command;

const FULL: &str = "write /var/lib/k0s/etcd/member/wal/0.tmp: no space left on device";
const PORT: &str = "listen tcp :6443: bind: address already in use";

fn after(evidence: &mut Evidence, lines: &[&str], now: Instant) -> Option<&'static str> {
    evidence.take_in(&lines.iter().map(|line| (*line).to_owned()).collect::<Vec<_>>(), now);
    evidence.verdict(false).map(|(known, _)| known.cause)
}

#[test]
fn every_sign_of_every_cause_has_a_line_that_produces_it_and_the_manual_lists_them_all() {
    let blocks: Vec<&str> = include_str!("samples.txt").split("\n\n").skip(1).collect();
    assert_eq!(blocks.len(), CAUSES.len());
    for (block, known) in blocks.iter().zip(CAUSES) {
        let lines: Vec<&str> = block.lines().map(str::trim).collect();
        assert_eq!(lines.len() - 1, known.signs.len(), "{block}");
        for line in &lines[1..] {
            let in_distro = after(&mut Evidence::default(), &[line], Instant::now());
            let in_step = of_step("it failed", &[(*line).to_owned()]).map(|known| known.cause);
            let expected = match known.scope {
                Scope::Anywhere => (Some(lines[0]), Some(lines[0])),
                Scope::Step => (None, Some(lines[0])),
                Scope::Distro | Scope::ControlPlane => (Some(lines[0]), in_step),
            };
            assert_eq!((in_distro, in_step), expected, "{line}");
        }
        let row = format!("| {} | {} |", known.cause, known.fix);
        assert!(include_str!("../../../docs/troubleshooting.md").contains(&row), "the manual lacks: {row}");
    }
}

#[test]
fn harmless_lines_are_not_blamed() {
    let lines = [
        "\"Unable to authenticate the request\" err=\"x509: certificate has expired or is not yet valid: current \
         time 2028-01-01T00:00:00Z is after 2027-12-01T00:00:00Z\"",
        "\"Error syncing pod, skipping\" err=\"mkdir /data: read-only file system\" pod=\"default/app\"",
        "level=error msg=\"Failed to set sysctl: open /proc/sys/net/netfilter/nf_conntrack_max: read-only file system\"",
        "--node-labels mapStringString  Labels in the 'kubernetes.io' namespace must begin with an allowed prefix",
        "level=info msg=\"Synchronizing etcd config with existing cluster via https://10.0.0.1:9443\"",
        "dial tcp 127.0.0.1:2379: connect: connection refused",
    ];
    assert_eq!(after(&mut Evidence::default(), &lines, Instant::now()), None);

    let mut evidence = Evidence::default();
    assert!(after(&mut evidence, &["request cluster ID mismatch"], Instant::now()).is_some());
    assert_eq!(evidence.verdict(true), None);

    let survived = ["curl: (6) Could not resolve host: a", "using b", "unpacking", "bad checksum"];
    assert_eq!(of_step("it failed", &survived.map(str::to_owned)), None);
}

#[test]
fn a_cause_holds_against_its_effects_and_goes_once_it_is_no_longer_named() {
    let (mut evidence, start) = (Evidence::default(), Instant::now());
    let (full, port) = (Some("a disk is full"), Some("another program holds a port that it needs"));
    assert_eq!(after(&mut evidence, &[FULL, PORT, "Error: etcd health-check timed out"], start), full);
    assert_eq!(after(&mut evidence, &["starting", PORT, "Error: it ended"], start), port);
    assert_eq!(after(&mut evidence, &["starting", "Error: something else"], start), None);
    assert_eq!(after(&mut evidence, &[FULL], start), full);
    assert_eq!(after(&mut evidence, &[], start + LASTS), full);
    assert_eq!(after(&mut evidence, &[], start + LASTS * 2), None);
}

#[tokio::test]
async fn a_failed_step_keeps_its_own_words_and_gains_the_cause() {
    let shell = Command::new("/bin/sh".as_ref()).args(["-c", "no-such-program"]);
    let Halt::Failed { reason, log } = Halt::from_error(&shell.run().await.unwrap_err(), "see its output")
    else {
        panic!("it did not fail");
    };
    let cause =
        "`sh -c no-such-program` failed (exit status: 127), because a command that it calls is not installed";
    let fix = "install it with `host.packages`, or correct its name; see its output";
    assert_eq!((reason, log.len()), (Reason::new(cause).with_fix(fix), 1));
}
