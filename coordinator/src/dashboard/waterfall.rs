//! Nodes' bootstraps as bars on one time axis. All times are milliseconds on the coordinator's clock.

use std::time::Duration;

use maud::{Markup, html};
use muster_common::timestamp::Timestamp;
use muster_common::wire::{NodeState, Step, StepState, StepTiming};

use crate::fleet::NodeStatus;
use crate::units::short;

const MINUTE: i64 = 60_000;
/// Nodes that began further apart are each drawn from their own start.
const TOGETHER: i64 = 10 * MINUTE;
/// A clock that is off by less is taken as right.
const CLOCK_SLACK: i64 = 5_000;
const PHASES: [&str; 7] = ["enroll", "download", "volumes", "host", "waiting", "start", "ready"];

#[derive(Debug, PartialEq)]
pub struct Bar<'a> {
    pub timing: &'a StepTiming,
    start: i64,
    end: i64,
}

impl Bar<'_> {
    fn phase(&self) -> &str {
        match &*self.timing.name.0 {
            own @ ("enroll" | "download" | "volumes" | "ready") => own,
            "waiting" | "connect" | "address" | "cloud" => "waiting",
            "install" | "configure" | "start" => "start",
            _ => "host",
        }
    }

    pub fn took(&self) -> String {
        length(self.end - self.start)
    }
}

fn length(millis: i64) -> String {
    match millis {
        ..1000 => format!("{millis}ms"),
        1000..10_000 => format!("{:.1}s", millis as f64 / 1000.0),
        _ => short(Duration::from_millis(millis.unsigned_abs())),
    }
}

pub fn bars_of(node: &NodeStatus, now: Timestamp) -> Vec<Bar<'_>> {
    let last_word = if node.state == NodeState::Offline { node.since } else { now };
    bars(&node.steps, node.enrolled_at.millis(), last_word.millis())
}

/// Without the steps that first ran after the node was ready.
fn bars(steps: &[StepTiming], enrolled: i64, now: i64) -> Vec<Bar<'_>> {
    let took = |step: &StepTiming| {
        step.duration_ms.map(|millis| i64::from(u32::try_from(millis).unwrap_or(u32::MAX)))
    };
    let Some(first) = steps.first() else { return Vec::new() };
    let began = first.started_at.millis();
    let enrolling = began - CLOCK_SLACK..=began + took(first).unwrap_or(0) + CLOCK_SLACK;
    let shift = if enrolling.contains(&enrolled) { 0 } else { enrolled - began - took(first).unwrap_or(0) };
    let (mut bars, mut done) = (Vec::<Bar<'_>>::new(), i64::MAX);
    for timing in steps {
        let (earliest, busy_until) = bars.last().map_or((i64::MIN, now), |last| (last.start, last.end));
        let shifted = timing.started_at.millis() + shift;
        // The node's clock may have been set since its first step.
        let start = if (earliest..=now + CLOCK_SLACK).contains(&shifted) { shifted } else { busy_until };
        if start > done {
            break;
        }
        let end = took(timing).map_or(now.max(start), |took| start + took);
        if timing.name == Step::READY && timing.state == StepState::Done {
            done = end + CLOCK_SLACK;
        }
        bars.push(Bar { timing, start, end });
    }
    // A step that has left the spec never ends, and must not grow for ever.
    bars.iter_mut().for_each(|bar| bar.end = bar.end.min(done));
    bars
}

/// The first and the last instant of one node, and whether it has finished.
fn extent(bars: &[Bar<'_>]) -> Option<(i64, i64, bool)> {
    let finished =
        bars.iter().any(|bar| bar.timing.name == Step::READY && bar.timing.state == StepState::Done);
    Some((bars.first()?.start, bars.iter().map(|bar| bar.end).max()?, finished))
}

#[derive(Debug, PartialEq)]
pub struct Axis {
    /// `None` if each node is drawn from its own start.
    origin: Option<i64>,
    /// 0 if there is nothing to draw.
    span: i64,
    now: Timestamp,
}

impl Axis {
    pub fn fitting<'a>(nodes: impl Iterator<Item = &'a NodeStatus>, now: Timestamp) -> Self {
        Self::over(&nodes.filter_map(|node| extent(&bars_of(node, now))).collect::<Vec<_>>(), now)
    }

    fn over(extents: &[(i64, i64, bool)], now: Timestamp) -> Self {
        let starts = || extents.iter().map(|(start, ..)| *start);
        let origin = starts().min().filter(|first| starts().all(|start| start - first <= TOGETHER));
        let longest = |only_finished: bool| {
            let chosen = extents.iter().filter(|(.., finished)| *finished || !only_finished);
            chosen.map(|(start, end, _)| end - origin.unwrap_or(*start)).max()
        };
        // One node that has been stuck for days must not shrink the others to nothing.
        let limit = longest(true).map_or(i64::MAX, |usual| usual * 3);
        Self { origin, span: longest(false).map_or(0, |span| round_up(span.min(limit))), now }
    }

    pub fn is_empty(&self) -> bool {
        self.span == 0
    }

    pub fn scale(&self) -> Markup {
        html! {
            @if self.is_empty() { "Bootstrap" } @else {
                div class="scale" { span { "Bootstrap" } span { (length(self.span / 2)) } span { (length(self.span)) } }
            }
        }
    }

    /// All of a node's steps in one track, with the slowest named.
    pub fn bootstrap(&self, node: &NodeStatus) -> Markup {
        let bars = bars_of(node, self.now);
        html! {
            @if let Some(slowest) = bars.iter().max_by_key(|bar| bar.end - bar.start) {
                (self.track(&bars, &bars))
                div class="faint slowest" { "slowest: " (slowest.timing.name) ", " (slowest.took()) }
            }
        }
    }

    /// Draws `shown`, which are some of one node's `all`.
    pub fn track(&self, shown: &[Bar<'_>], all: &[Bar<'_>]) -> Markup {
        let origin = self.origin.or(all.first().map(|bar| bar.start)).unwrap_or(0);
        let percent = |at: i64| ((at - origin) as f64 * 100.0 / self.span.max(1) as f64).clamp(0.0, 100.0);
        html! {
            svg class="track" aria-hidden="true" {
                @for bar in shown {
                    @let (left, right) = (percent(bar.start).min(99.5), percent(bar.end));
                    // The download runs beside other steps, so it has a lane of its own.
                    @let (top, height) = match bar.phase() {
                        _ if shown.len() == 1 => (0, 100),
                        "download" => (72, 28),
                        _ => (0, 64),
                    };
                    rect class={ "phase-" (bar.phase()) " step-" (bar.timing.state) } rx="2"
                        x=(format!("{left:.2}%")) width=(format!("{:.2}%", (right - left).max(0.5)))
                        y=(format!("{top}%")) height=(format!("{height}%")) {
                        title { (bar.timing.name) ": " (bar.took()) }
                    }
                }
            }
        }
    }
}

/// To a span that has a plain half, and that does not change with every update.
fn round_up(millis: i64) -> i64 {
    let seconds = [2, 4, 10, 20, 30, 40, 60, 80, 100, 240, 360, 600, 1200, 1800, 3600, 14_400, 43_200];
    let days = || (millis / 172_800_000 + 1) * 172_800_000;
    seconds.into_iter().map(|it| it * 1000).find(|span| *span >= millis).unwrap_or_else(days)
}

pub fn legend(axis: &Axis) -> Markup {
    html! {
        ul id="legend" class="legend" {
            @for phase in PHASES { li class={ "phase-" (phase) } { (phase) } }
            li class="step-failed" { "failed" }
            li class="note" { @if axis.origin.is_some() { "Time since the first node began" } @else { "Time since each node began" } }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const YEAR: i64 = 525_600 * MINUTE;
    const NOW: i64 = 50 * YEAR;

    fn step(name: &'static str, start: i64, took: Option<u64>) -> StepTiming {
        let state = if took.is_some() { StepState::Done } else { StepState::Running };
        StepTiming {
            name: Step::named(name),
            state,
            started_at: Timestamp::from_millis(start),
            duration_ms: took,
        }
    }

    /// Enrolled a minute ago, and counted from then.
    fn placed(steps: &[StepTiming]) -> Vec<(i64, i64)> {
        let enrolled = NOW - MINUTE;
        bars(steps, enrolled, NOW).iter().map(|bar| (bar.start - enrolled, bar.end - enrolled)).collect()
    }

    #[test]
    fn bars_are_on_the_coordinators_clock_and_end_with_the_bootstrap() {
        let right = NOW - MINUTE;
        let wrong = right - 10 * YEAR;
        for (first, second) in [(right, right), (wrong, wrong), (wrong, right)] {
            let steps = [step("enroll", first - 100, Some(100)), step("ready", second, None)];
            assert_eq!(placed(&steps), [(-100, 0), (0, MINUTE)]);
        }
        let steps =
            [step("enroll", right, Some(1)), step("ready", right + 1, Some(9)), step("files", NOW, Some(5))];
        assert_eq!(placed(&steps), [(0, 1), (1, 10)]);
        let steps =
            [step("enroll", right, Some(1)), step("run", right + 1, None), step("ready", right + 2, Some(8))];
        assert_eq!(placed(&steps), [(0, 1), (1, 10 + CLOCK_SLACK), (2, 10)]);
    }

    #[test]
    fn the_axis_is_shared_only_by_nodes_that_began_together_and_a_stuck_one_runs_off_it() {
        let axis = |extents: &[(i64, i64, bool)]| {
            let Axis { origin, span, .. } = Axis::over(extents, Timestamp::from_millis(NOW));
            (origin, span / 1000)
        };
        assert_eq!(axis(&[]), (None, 0));
        assert_eq!(axis(&[(5, 15_000, true), (20_000, 35_000, true)]), (Some(5), 40));
        assert_eq!(axis(&[(5, 15_000, true), (YEAR, YEAR + 9000, true)]), (None, 20));
        assert_eq!(axis(&[(0, 15_000, true), (0, YEAR, false)]), (Some(0), 60));
    }
}
