//! An Ignition config, which writes the script and a unit that runs it.
//!
//! Ignition fetches nothing: it cannot choose by architecture, and a failed fetch would stop the boot.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use muster_common::text::printable;
use serde_json::{Value, json};

use super::{MERGED_ALREADY, Order};

/// The newest that every Flatcar since 3185 takes.
const VERSION: &str = "3.3.0";
const UNIT_NAME: &str = "muster-install.service";
const UNIT: &str = include_str!("../../../images/user-data/muster-install.service");
const SCRIPT: &str = "/var/lib/muster-install/install.sh";
const AGENT: &str = "/var/lib/muster-install/muster-agent";

pub fn config(order: &Order<'_>, theirs: Option<&str>) -> Result<String, String> {
    let mut config = theirs.map_or_else(|| Ok(json!({ "ignition": { "version": VERSION } })), read)?;
    let files = list(&mut config, "storage", "files")?;
    match &order.agent {
        Some(agent) => files.extend([
            private_file(SCRIPT, agent.script_with_it_at(order.ingredients, AGENT).as_bytes()),
            private_file(AGENT, &agent.bytes),
        ]),
        None => files.push(private_file(SCRIPT, order.script.expose().as_bytes())),
    }
    let units = list(&mut config, "systemd", "units")?;
    if units.iter().any(|unit| unit["name"] == UNIT_NAME) {
        return Err(MERGED_ALREADY.to_owned());
    }
    units.push(json!({ "name": UNIT_NAME, "enabled": true, "contents": UNIT }));
    // The order of keys would otherwise depend on how serde_json was built.
    config.sort_all_objects();
    Ok(format!("{config}\n"))
}

fn private_file(path: &str, bytes: &[u8]) -> Value {
    let source = format!("data:;base64,{}", STANDARD.encode(bytes));
    json!({ "path": path, "mode": 0o600, "overwrite": true, "contents": { "source": source } })
}

/// Their config keeps its version, since what is added to it means the same in every one of spec 3.
fn read(text: &str) -> Result<Value, String> {
    if text.lines().any(|line| line.starts_with("variant:")) {
        return Err("the file to merge is a Butane config; merge what `butane` makes of it".to_owned());
    }
    let config: Value = serde_json::from_str(text)
        .map_err(|error| format!("the file to merge must be an Ignition config, and is not JSON: {error}"))?;
    match config["ignition"]["version"].as_str() {
        None => Err("the file to merge has no `ignition.version`, so it is no Ignition config".to_owned()),
        Some(version) if !version.starts_with("3.") => Err(format!(
            "the file to merge is of Ignition spec {}; convert it to spec 3",
            printable(version, 32)
        )),
        Some(_) if config["ignition"]["config"]["replace"]["source"].is_string() => Err(
            "the file to merge has `ignition.config.replace`, which would discard muster's part; list that \
                 source under `ignition.config.merge`"
                .to_owned(),
        ),
        Some(_) => Ok(config),
    }
}

fn list<'a>(config: &'a mut Value, section: &str, name: &str) -> Result<&'a mut Vec<Value>, String> {
    let misshapen = || format!("`{section}.{name}` of the file to merge is not a list");
    let section = &mut config[section];
    if !section.is_object() && !section.is_null() {
        return Err(misshapen());
    }
    if section[name].is_null() {
        section[name] = json!([]);
    }
    section[name].as_array_mut().ok_or_else(misshapen)
}
