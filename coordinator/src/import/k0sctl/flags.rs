//! `installFlags`, which a shell once read.

use muster_common::distro::Role;

use crate::import::draft::Draft;
use crate::import::input::Item;
use crate::import::machine::Machine;
use crate::import::notes::Notes;

const DYNAMIC_CONFIG: &str = "--enable-dynamic-config";
const CLOUD_PROVIDER: &str = "--enable-cloud-provider";

struct Flag {
    name: String,
    value: Option<String>,
    item: Item,
}

/// Says whether the flags turn k0s's taint off.
pub fn convert(host: &Item, machine: &mut Machine, notes: &mut Notes) -> bool {
    let mut untainted = false;
    for Flag { name, value, item } in split(&host.items_at("installFlags"), notes) {
        let part = item.part(&name, value.as_deref().unwrap_or("true"));
        let on = part.boolean() == Some(true);
        match &*name {
            "--single" | "--enable-worker" | "--no-taints" if part.boolean().is_some() => {
                part.account();
                match &*name {
                    "--single" if on => machine.role = Role::Single,
                    "--enable-worker" if on => machine.role = Role::ControllerWorker,
                    _ => untainted |= on,
                }
            }
            "--labels" if value.is_some() => machine.add_labels(&part),
            "--taints" if value.is_some() => machine.add_taints(&part),
            "--data-dir" if part.says("/var/lib/k0s") => part.account(),
            "--force" | "--start" => {
                notes.leave_out(&part, "this is for `k0s install`, which muster does not run")
            }
            "--env" if value.as_ref().is_some_and(|pair| pair.contains('=')) => {
                let (name, value) = part.text().and_then(|pair| pair.split_once('=')).unwrap_or_default();
                machine.layer.at("host.environment").set(name, Draft::text(value).from(&part))
            }
            "--kubelet-extra-args" => kubelet_arguments(&part, machine, notes),
            _ => {
                let flag = value.filter(|_| !on || !name.starts_with("--enable-"));
                let flag = flag.map_or(name.clone(), |value| format!("{name}={value}"));
                machine.layer.at("flags").add(Draft::text(flag).from(&part));
            }
        }
    }
    untainted
}

/// An item may hold several flags, and a flag's value may be the next item.
fn split(items: &[Item], notes: &mut Notes) -> Vec<Flag> {
    let mut flags: Vec<Flag> = Vec::new();
    for item in items {
        let Some(text) = item.text().map(unquoted) else { continue };
        let awaits_arguments =
            flags.last().is_some_and(|flag| flag.name.ends_with("-extra-args") && flag.value.is_none());
        let words = match text.split_once(['=', ' ']) {
            _ if awaits_arguments => {
                item.account();
                flags.last_mut().into_iter().for_each(|flag| flag.value = Some(text.to_owned()));
                continue;
            }
            Some((name, arguments)) if name.ends_with("-extra-args") => {
                Some(vec![format!("{name}={}", unquoted(arguments))])
            }
            _ => shlex::split(text),
        };
        let Some(words) = words else {
            notes.leave_out(item, "its quotes do not match; correct it and add it to `flags`");
            continue;
        };
        for word in words {
            match flags.last_mut() {
                _ if word.starts_with('-') => {
                    let (name, value) =
                        word.split_once('=').map_or((&*word, None), |(name, value)| (name, Some(value)));
                    flags.push(Flag {
                        name: long_name(name),
                        value: value.map(str::to_owned),
                        item: item.clone(),
                    });
                }
                Some(flag @ Flag { value: None, .. }) => {
                    item.part("", "").account();
                    flag.value = Some(word);
                }
                _ => notes
                    .leave_out(&item.part("", ""), "a word of this belongs to no flag; write --name=value"),
            }
        }
    }
    flags
}

fn long_name(name: &str) -> String {
    let short =
        [("-c", "--config"), ("-d", "--debug"), ("-e", "--env"), ("-l", "--logging"), ("-v", "--verbose")];
    short.iter().find(|(short, _)| *short == name).map_or(name, |(_, long)| long).to_owned()
}

fn unquoted(text: &str) -> &str {
    let text = text.trim();
    let inside =
        |quote: char| text.strip_prefix(quote)?.strip_suffix(quote).filter(|inner| !inner.contains(quote));
    inside('"').or_else(|| inside('\'')).unwrap_or(text)
}

fn kubelet_arguments(list: &Item, machine: &mut Machine, notes: &mut Notes) {
    let mut arguments: Vec<String> = Vec::new();
    for word in list.text().unwrap_or_default().split_whitespace() {
        match arguments.last_mut() {
            Some(name) if !word.starts_with('-') && !name.contains('=') => *name += &format!("={word}"),
            _ => arguments.push(word.to_owned()),
        }
    }
    arguments
        .retain(|argument| !machine.take_kubelet_argument(list, &argument.replace(['"', '\''], ""), notes));
    if !arguments.is_empty() {
        let flag = format!("--kubelet-extra-args={}", arguments.join(" "));
        machine.layer.at("flags").add(Draft::text(&flag).from(&list.part("", &flag)));
    }
}

/// Moves to the top what the spec sets for the cluster as a whole.
pub fn lift_cluster_wide(cluster: &Item, machines: &mut [Machine], spec: &mut Draft) {
    let has = |machine: &Machine, flag: &str| {
        machine
            .layer
            .find("flags")
            .is_some_and(|flags| flags.children().iter().any(|own| own.scalar() == Some(flag)))
    };
    let take = |machines: &mut [Machine], flag: &str, mut whole: Draft| {
        for machine in machines {
            let taken = machine.layer.at("flags").items().extract_if(.., |own| own.scalar() == Some(flag));
            whole.from.extend(taken.flat_map(|own| own.from));
        }
        whole
    };
    if cluster.switch("spec.k0s.dynamicConfig") == Some(true)
        || machines.iter().any(|m| has(m, DYNAMIC_CONFIG))
    {
        spec.at("flags").push(take(machines, DYNAMIC_CONFIG, Draft::text(DYNAMIC_CONFIG)));
    }
    let mut kubelets = machines.iter().filter(|machine| machine.role.runs_pods()).peekable();
    if kubelets.peek().is_some() && kubelets.all(|machine| has(machine, CLOUD_PROVIDER)) {
        spec.set("cloudProvider", take(machines, CLOUD_PROVIDER, Draft::text("external")));
    }
}
