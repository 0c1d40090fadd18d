//! Has the spec's own checks judge a draft, and takes out what they refuse until it passes.
//!
//! So the importers need not repeat the rules, and cannot fall behind them.

use anyhow::{Result, bail};
use muster_common::distro::Version;
use muster_common::spec::{self, Problem, Severity};

use super::draft::{Draft, Shape};
use super::input::{below, shown};
use super::notes::Notes;
use super::render;

/// Lists whose entries would mean something else without one of their fields.
const WHOLE_ENTRIES: [&str; 5] = ["files", "images", "charts", "volumes", "links"];
/// Each pass finds up to a hundred faults, or one of form.
const MOST_PASSES: usize = 200;
/// In all passes together, so that a large file of faults is refused within seconds.
const MOST_READ: usize = 8 * spec::LARGEST_SPEC;

/// The way down to a value: for each step its place, and in a map its key.
type Route = Vec<(usize, Option<String>)>;

pub fn settle(draft: &mut Draft, notes: &mut Notes) -> Result<()> {
    for _ in 0..MOST_PASSES.min(MOST_READ / render::spec(draft).len().max(1)).max(1) {
        draft.tidy();
        let problems = problems_of(&as_known_release(draft));
        let refused: Vec<_> = problems.iter().filter(|problem| is_refusal(problem)).collect();
        if refused.is_empty() {
            pass_on_warnings(draft, notes);
            return Ok(());
        }
        // Emptied in place, so that the other problems' paths still hold.
        let routes: Vec<_> = refused.iter().map(|problem| route_to(draft, "", &problem.field)).collect();
        for (problem, route) in refused.into_iter().zip(routes) {
            if correct_case(draft, &route, problem) {
                continue;
            }
            let Some(whole) = removable(route.clone()) else { bail!("{}", fatal(problem)) };
            let Some(removed) = reach(draft, &whole).map(std::mem::take) else { continue };
            let field = route[whole.len()..].last().and_then(|(_, key)| key.as_deref());
            let cause = without_value(&problem.message, field);
            removed.origins().iter().for_each(|item| notes.take_back(item, &cause));
        }
    }
    bail!("too much of it is malformed to make a spec of the rest")
}

/// The checks quote short values, where a spec has no secrets. Another tool's file may have one anywhere.
fn without_value(message: &str, field: Option<&str>) -> String {
    for verb in [" is not ", " must be "] {
        if let Some((_, rule)) =
            message.strip_prefix('`').and_then(|rest| rest.rsplit_once(&format!("`{verb}")))
        {
            let subject = field.map_or("this".to_owned(), |field| format!("its `{}`", shown(field)));
            return format!("{subject}{verb}{rule}");
        }
    }
    let Some((start, rest)) = message.split_once('`').filter(|_| message.starts_with("unknown ")) else {
        return message.to_owned();
    };
    let (name, end) = rest
        .rsplit_once("`; ")
        .map_or((rest.trim_end_matches('`'), String::new()), |(name, end)| (name, format!("; {end}")));
    format!("{start}`{}`{end}", shown(name))
}

fn is_refusal(problem: &Problem) -> bool {
    matches!(problem.severity, Severity::Error | Severity::Unsupported)
}

fn fatal(problem: &Problem) -> String {
    format!("it makes no valid spec: {}", problem.message)
}

fn problems_of(draft: &Draft) -> Vec<Problem> {
    spec::read(render::spec(draft).as_bytes(), &mut |_| Err(String::new())).0.problems
}

/// Under a channel an unknown setting is passed on as perhaps new. In a file of unknown age it is likelier old.
fn as_known_release(draft: &Draft) -> Draft {
    let mut copy = draft.clone();
    if draft.text_at("version").is_none_or(|version| version.parse::<Version>().is_err()) {
        let k0s = draft.text_at("distro") == Some("k0s");
        copy.set("version", Draft::text(if k0s { "v1.34.3+k0s.0" } else { "v1.34.3+k3s1" }));
    }
    copy
}

fn pass_on_warnings(draft: &mut Draft, notes: &mut Notes) {
    for problem in problems_of(draft).iter().filter(|problem| problem.severity == Severity::Warning) {
        let (route, warning) = (route_to(draft, "", &problem.field), without_value(&problem.message, None));
        // A value that the import made up is spoken of as the entry that it is in.
        let origins = |length| reach(draft, &route[..length]).map(|value| value.from.clone());
        match (1..=route.len()).rev().filter_map(origins).find(|items| !items.is_empty()) {
            Some(items) => items.iter().for_each(|item| notes.check(item, &warning)),
            None => notes.check_line(None, &problem.field, &warning),
        }
    }
}

/// To `field`, or to the nearest value that should hold it.
fn route_to(draft: &Draft, path: &str, field: &str) -> Route {
    let steps: Vec<_> = match &draft.shape {
        Shape::List(items) => (0..items.len()).map(|index| (format!("{path}[{index}]"), None)).collect(),
        Shape::Map(entries) => entries.iter().map(|(key, _)| (below(path, key), Some(key))).collect(),
        _ => Vec::new(),
    };
    let leads_there = |path: &str| {
        field.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    };
    let onward = steps.into_iter().enumerate().filter(|(_, (path, _))| leads_there(path));
    let Some((place, (path, key))) = onward.max_by_key(|(_, (path, _))| path.len()) else {
        return Vec::new();
    };
    [vec![(place, key.cloned())], route_to(draft.children()[place], &path, field)].concat()
}

fn reach<'a>(draft: &'a mut Draft, route: &[(usize, Option<String>)]) -> Option<&'a mut Draft> {
    route.iter().try_fold(draft, |draft, (place, _)| draft.children_mut().into_iter().nth(*place))
}

/// What must go for a fault at the end of `route`; nothing if the spec cannot do without it.
fn removable(mut route: Route) -> Option<Route> {
    let keys: Vec<&str> = route.iter().map(|(_, key)| key.as_deref().unwrap_or_default()).collect();
    let layer = if matches!(keys.first(), Some(&("pools" | "nodes"))) { 2 } else { 0 };
    let length = match keys.get(layer..)? {
        [] | ["name" | "version" | "distro" | "role" | "count"] => return None,
        ["nodeIP", ..] => layer + 1,
        [list, _, ..] if WHOLE_ENTRIES.contains(list) => layer + 2,
        ["host", list, _, ..] if WHOLE_ENTRIES.contains(list) => layer + 3,
        ["host", "users", _, "name"] => layer + 3,
        _ => keys.len(),
    };
    route.truncate(length);
    Some(route)
}

/// k0s reads its keys in any letter case, and the spec only in one.
fn correct_case(draft: &mut Draft, route: &Route, problem: &Problem) -> bool {
    let meant = problem.message.split_once("did you mean `").and_then(|(_, rest)| rest.split('`').next());
    let (Some(meant), Some(((place, Some(key)), above))) = (meant, route.split_last()) else { return false };
    match reach(draft, above) {
        Some(map) if meant.eq_ignore_ascii_case(key) && map.keys().iter().all(|other| other != meant) => {
            map.entries().get_mut(*place).map(|(key, _)| *key = meant.to_owned()).is_some()
        }
        _ => false,
    }
}
