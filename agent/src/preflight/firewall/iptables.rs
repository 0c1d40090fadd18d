//! Reading what `iptables-save` prints. ufw's rules are among it.

use super::rules::{Rule, Verdict, dropped, items, words};
use super::{Closed, Inbound, by_protocol};

pub(super) fn closed(saved: &str, inbound: &Inbound<'_>) -> Option<Closed> {
    let filter = || saved.lines().skip_while(|line| *line != "*filter").take_while(|line| *line != "COMMIT");
    let rules: Vec<Rule> = filter().filter_map(|line| Some(parse(line.strip_prefix("-A ")?))).collect();
    let ports =
        dropped(&rules, "INPUT", filter().any(|line| line.starts_with(":INPUT DROP")), &inbound.ports);
    if ports.is_empty() {
        return None;
    }
    let lists = by_protocol(&ports).into_iter();
    if filter().any(|line| line.starts_with("-A ufw")) {
        let opening = lists.map(|(protocol, list)| format!("ufw allow {list}/{protocol}"));
        let trusting = inbound.networks.iter().map(|network| format!("ufw allow from {network}"));
        return Some(Closed {
            firewall: "ufw",
            commands: opening.chain(trusting).collect(),
            ports,
            saving: "",
        });
    }
    let program = if inbound.ipv6 { "ip6tables" } else { "iptables" };
    let opening = lists.map(|(protocol, list)| format!("-p {protocol} -m multiport --dports {list}"));
    let matches = opening.chain(inbound.own_networks().map(|network| format!("-s {network}")));
    let commands = matches.map(|matching| format!("{program} -I INPUT {matching} -j ACCEPT")).collect();
    Some(Closed {
        firewall: program,
        commands,
        ports,
        saving: ", and add that to the rules that are loaded at boot",
    })
}

fn parse(line: &str) -> Rule<'_> {
    let mut words = words(line).into_iter();
    let mut rule = Rule { chain: words.next().unwrap_or_default(), ..Rule::default() };
    while let Some(option) = words.next() {
        if option == "!" {
            rule.doubtful = true;
            words.next();
            continue;
        }
        if !option.starts_with('-') {
            continue;
        }
        // Not taken from the iterator, since some options have no value.
        let value = words.clone().next().unwrap_or_default();
        match option {
            "-p" => rule.protocols.push(value),
            "--dport" | "--dports" => rule.ports = items(value),
            "-i" if value == "lo" => rule.irrelevant = true,
            "--ctstate" | "--state" => rule.irrelevant |= !value.contains("NEW"),
            "-m" => {}
            "--comment" => _ = words.next(),
            "-j" | "-g" => {
                rule.verdict = match value {
                    "ACCEPT" => Verdict::Accept,
                    "DROP" | "REJECT" => Verdict::Drop,
                    "RETURN" => Verdict::Return,
                    chain => Verdict::Jump(chain),
                };
                break;
            }
            _ => rule.doubtful = true,
        }
    }
    rule
}
