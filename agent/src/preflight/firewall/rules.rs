//! What a table of rules does with a new connection from another machine.

use muster_common::ports::Protocol;

/// The kernel's own limit on jumps within jumps.
const DEEPEST: usize = 16;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Verdict<'a> {
    Accept,
    Drop,
    Return,
    Jump(&'a str),
    #[default]
    Continue,
}

#[derive(Debug, Default)]
pub struct Rule<'a> {
    pub chain: &'a str,
    /// Empty for any.
    pub protocols: Vec<&'a str>,
    /// Ports and ranges as written. Empty for any.
    pub ports: Vec<&'a str>,
    /// It is only for loopback or for connections that exist.
    pub irrelevant: bool,
    /// It has a condition that is not understood, such as on the source.
    pub doubtful: bool,
    pub verdict: Verdict<'a>,
}

/// Whether `range` is `port`, or a range around it. `None` for a name.
pub fn covers(range: &str, port: u16) -> Option<bool> {
    let (first, last) = range.split_once([':', '-']).unwrap_or((range, range));
    Some((first.parse().ok()?..=last.parse().ok()?).contains(&port))
}

/// Those of `ports` that are sure to be dropped on their way through `chain`.
pub fn dropped(
    rules: &[Rule<'_>],
    chain: &str,
    drops_by_default: bool,
    ports: &[(Protocol, u16)],
) -> Vec<(Protocol, u16)> {
    let is_dropped =
        |port: &(Protocol, u16)| drops(rules, chain, *port, false, 0).unwrap_or(drops_by_default);
    ports.iter().copied().filter(is_dropped).collect()
}

/// In doubt, a rule that accepts is taken to match and one that drops is not. `None` if no rule decides.
fn drops(
    rules: &[Rule<'_>],
    chain: &str,
    packet: (Protocol, u16),
    in_doubt: bool,
    depth: usize,
) -> Option<bool> {
    let (protocol, port) = packet;
    for rule in rules.iter().filter(|rule| rule.chain == chain && !rule.irrelevant) {
        let covering = || rule.ports.iter().map(|range| covers(range, port));
        if !(rule.protocols.is_empty() || rule.protocols.contains(&protocol.as_str()))
            || !(rule.ports.is_empty() || covering().any(|covered| covered != Some(false)))
        {
            continue;
        }
        let named = !rule.ports.is_empty() && !covering().any(|covered| covered == Some(true));
        let in_doubt = in_doubt || rule.doubtful || named;
        match rule.verdict {
            Verdict::Accept => return Some(false),
            Verdict::Drop if !in_doubt => return Some(true),
            Verdict::Return => return None,
            Verdict::Jump(target) if depth < DEEPEST => {
                if let Some(decided) = drops(rules, target, packet, in_doubt, depth + 1) {
                    return Some(decided);
                }
            }
            _ => {}
        }
    }
    None
}

/// The words of a rule. What is in quotes or braces is one word, without them.
pub fn words(line: &str) -> Vec<&str> {
    let (mut words, mut rest) = (Vec::new(), line.trim());
    while !rest.is_empty() {
        let (inner, end) = match rest.as_bytes()[0] {
            b'"' => (&rest[1..], '"'),
            b'{' => (&rest[1..], '}'),
            _ => (rest, ' '),
        };
        let (word, after) = inner.split_once(end).unwrap_or((inner, ""));
        words.push(word.trim());
        rest = after.trim_start();
    }
    words
}

pub fn items(list: &str) -> Vec<&str> {
    list.split(',').map(str::trim).collect()
}
