//! Every phase, small and brief. It asserts outcomes, and no times.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

const SIMULATOR: &str = env!("CARGO_BIN_EXE_muster-fleet");

fn run(muster: &Path, options: &str) -> (bool, Value) {
    let done = Command::new(SIMULATOR).arg("--muster").arg(muster).args(options.split(' ')).output().unwrap();
    let line = serde_json::from_slice(&done.stdout);
    (done.status.success(), line.unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&done.stderr))))
}

#[test]
fn a_small_fleet_comes_through_every_phase() {
    // `cargo test --workspace` builds the coordinator beside the simulator.
    let beside = || Path::new(SIMULATOR).with_file_name("muster");
    let muster = std::env::var_os("MUSTER_BIN").map_or_else(beside, PathBuf::from);
    let options =
        "--nodes=36 --clusters=3 --settle=0 --steady=1 --watch=0 --fetchers=4 --binary-mb=2 --limit=240";
    let (passed, line) = run(&muster, options);
    assert!(passed, "{line}");
    for figure in ["enrollments_per_s", "rss_mb", "cpu_percent", "fanout_s", "restart_s"] {
        assert!(line[figure].is_number(), "{figure}: {line}");
    }
    assert_eq!(line["fanout"]["connected"]["reported"], 12, "{line}");
    assert_eq!(line["restart"]["connected"]["back"], 36, "{line}");
    assert_eq!(line["audit"], json!({"records": 54, "lost": 0, "marked_offline": 0, "offline_events": 0}));
    assert_eq!([&line["download"]["upstream_downloads"], &line["download"]["whole"]], [1, 4], "{line}");
}

#[test]
fn a_coordinator_that_exits_shows_in_the_line_and_the_exit_code() {
    let (passed, line) = run(Path::new("/bin/false"), "--nodes=2 --limit=60");
    assert_eq!((passed, &line["wrong"]), (false, &json!({"the coordinator exited: ": 1})));
}
