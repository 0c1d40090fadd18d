//! Builds the static agent for the coordinator to carry.
//!
//! Cargo cannot give one package of a workspace its own link flags, so this runs a second build.
//! `MUSTER_AGENT_FILE` names an agent that is already built instead.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Static, and without the unwind tables that a program which aborts on panic never reads.
const RUSTFLAGS: &str = include_str!("../images/agents/rustflags");

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed=MUSTER_AGENT_FILE");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    // OUT_DIR is <target>/<profile>/build/<package>/out.
    let beside_muster = out.ancestors().nth(3).ok_or("OUT_DIR is not below a profile's folder")?;
    let agent = match env::var_os("MUSTER_AGENT_FILE") {
        Some(file) => {
            println!("cargo::rerun-if-changed={}", file.display());
            PathBuf::from(file)
        }
        None => build_agent(&beside_muster.with_file_name("static-agent"))?,
    };
    fs::copy(&agent, out.join("muster-agent"))
        .map_err(|error| format!("cannot copy {}: {error}", agent.display()))?;
    if env::var("PROFILE")? == "release" {
        // Renamed into place, because the name may be a hard link into Cargo's cache.
        fs::copy(&agent, out.join("copy"))?;
        fs::rename(out.join("copy"), beside_muster.join("muster-agent"))?;
    }
    Ok(())
}

fn build_agent(target_dir: &Path) -> Result<PathBuf, Box<dyn Error>> {
    for input in [
        "agent",
        "common/src",
        "common/Cargo.toml",
        "images/agents",
        "images/units",
        "Cargo.toml",
        "Cargo.lock",
    ] {
        println!("cargo::rerun-if-changed=../{input}");
    }
    let target = static_target()?;
    let status = Command::new(env::var("CARGO")?)
        .args([
            "build",
            "--package",
            "muster-agent",
            "--profile",
            "agent",
            "--target",
            &target,
            "--target-dir",
        ])
        .arg(target_dir)
        .env("CARGO_ENCODED_RUSTFLAGS", RUSTFLAGS.split_whitespace().collect::<Vec<_>>().join("\x1f"))
        // Under `cargo clippy` these would lint the agent a second time, and build it anew.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CLIPPY_ARGS")
        .status()?;
    if !status.success() {
        return Err(format!("the agent did not build for {target}").into());
    }
    Ok(target_dir.join(target).join("agent/muster-agent"))
}

/// musl where its standard library and a C compiler for it are installed, else the build's own target.
fn static_target() -> Result<String, Box<dyn Error>> {
    let target = env::var("TARGET")?;
    let arch = env::var("CARGO_CFG_TARGET_ARCH")?;
    let musl = if target.contains("-linux-") {
        target.replace("-gnu", "-musl")
    } else {
        format!("{arch}-unknown-linux-musl")
    };
    let libraries =
        Command::new(env::var("RUSTC")?).args(["--print", "target-libdir", "--target", &musl]).output()?;
    let has_std = Path::new(String::from_utf8(libraries.stdout)?.trim()).is_dir();
    let has_cc = ["musl-gcc".to_owned(), format!("{arch}-linux-musl-gcc")]
        .iter()
        .any(|cc| Command::new(cc).output().is_ok());
    if has_std && has_cc {
        Ok(musl)
    } else if target.contains("-linux-") {
        Ok(target)
    } else {
        Err(format!("the agent runs on Linux: install the {musl} target, or set MUSTER_AGENT_FILE").into())
    }
}
