//! Reading what `nft list ruleset` prints.

use super::rules::{Rule, Verdict, dropped, items, words};
use super::{Closed, Inbound, by_protocol};

/// A packet must get through every chain on the input hook, so each is asked.
pub(super) fn closed(ruleset: &str, inbound: &Inbound<'_>) -> Option<Closed> {
    let family = if inbound.ipv6 { "ip6" } else { "ip" };
    let saving = ", and add that to the rules that are loaded at boot, such as /etc/nftables.conf";
    let mut closed = Closed { firewall: "nftables", ports: Vec::new(), commands: Vec::new(), saving };
    for table in format!("\n{ruleset}").split("\ntable ").skip(1) {
        let name = table.split(" {").next().unwrap_or_default();
        // What iptables has written shows here only in part.
        if !["inet", family].contains(&name.split(' ').next().unwrap_or_default()) || table.contains(" xt ") {
            continue;
        }
        let (mut chain, mut rules, mut hooked) = (None, Vec::new(), Vec::new());
        for line in table.lines().map(str::trim) {
            match (line.strip_prefix("chain "), chain) {
                (Some(rest), _) => chain = rest.split(' ').next(),
                _ if line == "}" => chain = None,
                (_, Some(chain)) if line.contains(" hook input ") => {
                    hooked.push((chain, line.contains("policy drop")))
                }
                (_, Some(chain)) => rules.push(parse(chain, line)),
                _ => {}
            }
        }
        for (chain, drops_by_default) in hooked {
            let ports = dropped(&rules, chain, drops_by_default, &inbound.ports);
            let lists = by_protocol(&ports).into_iter();
            let opening = lists.map(|(protocol, list)| format!("{protocol} dport '{{ {list} }}'"));
            let networks = inbound.own_networks().filter(|_| !ports.is_empty());
            let matches = opening.chain(networks.map(|network| format!("{family} saddr {network}")));
            closed
                .commands
                .extend(matches.map(|matching| format!("nft insert rule {name} {chain} {matching} accept")));
            closed.ports.extend(ports);
        }
    }
    (!closed.ports.is_empty()).then_some(closed)
}

fn parse<'a>(chain: &'a str, line: &'a str) -> Rule<'a> {
    let mut rule = Rule { chain, ..Rule::default() };
    let words = words(line);
    let mut rest = &words[..];
    loop {
        let taken = match rest {
            [] | ["comment", ..] => return rule,
            // A map of states decides on those that exist, and a new connection goes on.
            ["ct", "state", "vmap", map, ..] if !map.contains("new") => return rule,
            // Any other map may accept.
            ["vmap", ..] | [_, _, "vmap", ..] => return Rule { verdict: Verdict::Accept, ..rule },
            [_, _, "!=", _, ..] => {
                rule.doubtful = true;
                4
            }
            [protocol @ ("tcp" | "udp" | "th"), "dport", ports, ..] => {
                rule.protocols.extend((*protocol != "th").then_some(*protocol));
                rule.ports = items(ports);
                3
            }
            ["ip", "protocol", list, ..] | ["ip6", "nexthdr", list, ..] | ["meta", "l4proto", list, ..] => {
                rule.protocols = items(list);
                3
            }
            ["ct", "state", states, ..] => {
                rule.irrelevant |= !states.contains("new");
                3
            }
            ["iif" | "iifname", "lo", ..] | ["icmp" | "icmpv6" | "igmp", ..] => return rule,
            ["counter", "packets", _, "bytes", _, ..] => 5,
            ["log", "prefix", _, ..] => 3,
            ["counter" | "log", ..] => 1,
            ["accept", ..] => return Rule { verdict: Verdict::Accept, ..rule },
            ["drop" | "reject", ..] => return Rule { verdict: Verdict::Drop, ..rule },
            ["return", ..] => return Rule { verdict: Verdict::Return, ..rule },
            ["jump" | "goto", target, ..] => return Rule { verdict: Verdict::Jump(target), ..rule },
            _ => {
                rule.doubtful = true;
                1
            }
        };
        rest = &rest[taken..];
    }
}
