//! Notices two live machines with one node's key, as when a disk is cloned, and keeps the first.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use muster_common::ids::{ClusterId, NodeId, NodeName};
use muster_common::wire::{HEARTBEAT, Instance, Mark, RefusalCode};

use super::Coordinator;
use crate::error::{Error, Result};
use crate::store::{Event, EventKind};

/// A live agent is heard within this.
const SILENCE: Duration = HEARTBEAT.saturating_mul(2);
/// A request that a machine sent before it went down arrives within this.
const IN_FLIGHT: Duration = Duration::from_secs(10);
const MOST_RIVALS: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Speaks,
    Undecided,
    Clone,
}

/// The machine that speaks for a node.
struct Holder {
    instance: Instance,
    heard: Instant,
    /// For how long it was last told to stay away.
    absence: Duration,
    /// The boot that this one seemed to follow on the same hardware, and when.
    succeeded: Option<(Mark, Instant)>,
    /// Other boots, each with when it first spoke.
    rivals: Vec<(Mark, Instant)>,
}

impl Holder {
    fn new(instance: Instance, now: Instant) -> Self {
        Self { instance, heard: now, absence: Duration::ZERO, succeeded: None, rivals: Vec::new() }
    }

    fn judge(&mut self, instance: Instance, now: Instant) -> Verdict {
        let (boot, held) = (instance.boot, self.instance);
        if boot == held.boot {
            (self.instance, self.heard) = (instance, now);
            return Verdict::Speaks;
        }
        let rival = self.rivals.iter().find(|(rival, _)| *rival == boot).map(|(_, since)| *since);
        match (rival, self.succeeded) {
            // Only the two being heard by turns proves that both are live.
            (Some(since), _) if self.heard > since + IN_FLIGHT && now <= self.heard + SILENCE => {
                Verdict::Clone
            }
            (_, Some((earlier, since))) if earlier == boot && now <= since + IN_FLIGHT => Verdict::Undecided,
            // Perhaps no reboot, then, but a copy that has even the same MAC address. One very late
            // request would look the same, so the proof starts from here.
            (_, Some((earlier, _))) if earlier == boot => {
                *self = Self { rivals: vec![(held.boot, now)], ..Self::new(instance, now) };
                Verdict::Speaks
            }
            (None, _) if instance.hardware == held.hardware => {
                let rivals = std::mem::take(&mut self.rivals);
                *self = Self { succeeded: Some((held.boot, now)), rivals, ..Self::new(instance, now) };
                Verdict::Speaks
            }
            // The machine that made the key is the first, whichever spoke earlier.
            _ if now > self.heard + self.absence + SILENCE || (held.moved && !instance.moved) => {
                *self = Self::new(instance, now);
                Verdict::Speaks
            }
            (Some(_), _) => Verdict::Undecided,
            (None, _) => {
                if self.rivals.len() == MOST_RIVALS {
                    self.rivals.retain(|(_, since)| now < *since + SILENCE * 2);
                }
                if self.rivals.len() < MOST_RIVALS {
                    self.rivals.push((boot, now));
                }
                Verdict::Undecided
            }
        }
    }
}

/// In memory only: a clone that has been told remembers it by itself.
#[derive(Default)]
pub(super) struct Twins(Mutex<HashMap<NodeId, Holder>>);

impl Twins {
    pub fn note_absence(&self, node: &NodeId, absence: Duration) {
        if let Some(holder) = self.0.lock().expect("no holder panics").get_mut(node) {
            holder.absence = absence;
        }
    }
}

impl Coordinator {
    pub async fn refuse_twin(
        &self,
        (cluster, node, name): (&ClusterId, &NodeId, &NodeName),
        instance: Instance,
        source: IpAddr,
    ) -> Result<()> {
        let now = Instant::now();
        let verdict = (self.twins.0.lock().expect("no holder panics"))
            .entry(node.clone())
            .or_insert_with(|| Holder::new(instance, now))
            .judge(instance, now);
        match verdict {
            Verdict::Speaks => Ok(()),
            Verdict::Undecided => Err(Error::refused(
                RefusalCode::NotAdmittedYet,
                format!(
                    "another machine has just spoken as {name}; this one carries on if that stays silent"
                ),
            )),
            Verdict::Clone => {
                let message = format!("stopped a machine at {source} that has a copy of {name}'s key");
                if self.refusals.is_news(&message) {
                    let cluster = self.store().read().await?.cluster(cluster).await?;
                    let cluster = cluster.map(|cluster| cluster.name().clone());
                    let event = Event::new(EventKind::EnrollmentRefused, message);
                    Box::pin(self.record(Event { cluster, node: Some(name.clone()), ..event })).await?;
                }
                Err(Error::refused(RefusalCode::IdentityInUse, format!("another live machine is {name}")))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use Verdict::*;

    use super::*;

    /// Each speaker is hardware, boot and whether it has moved, such as `A1` or `B2*`; and a second.
    fn verdicts(story: &[(&str, u64)]) -> Vec<Verdict> {
        let start = Instant::now();
        let instance = |name: &str| Instance {
            hardware: Mark::of(&name[..1]),
            boot: Mark::of(name),
            moved: name.ends_with('*'),
        };
        let mut holder = Holder::new(instance(story[0].0), start);
        let at = |second: &u64| start + Duration::from_secs(*second);
        story[1..].iter().map(|(name, second)| holder.judge(instance(name), at(second))).collect()
    }

    #[test]
    fn a_reboot_costs_no_wait_and_a_late_request_from_before_it_stops_nobody() {
        let story = [("A1", 0), ("A2", 1), ("A1", 2), ("A2", 20), ("A3", 21), ("A3", 60)];
        assert_eq!(verdicts(&story), [Speaks, Undecided, Speaks, Speaks, Speaks]);
    }

    #[test]
    fn a_copy_is_stopped_only_while_the_first_is_live() {
        assert_eq!(verdicts(&[("A1", 0), ("B1*", 1), ("A1", 15), ("B1*", 16)]), [Undecided, Speaks, Clone]);
        assert_eq!(
            verdicts(&[("A1", 0), ("B1*", 1), ("B1*", 29), ("B1*", 31)]),
            [Undecided, Undecided, Speaks]
        );
    }

    #[test]
    fn a_machine_that_waits_for_its_turn_is_not_taken_for_dead() {
        let (start, absence) = (Instant::now(), Duration::from_secs(300));
        let [first, copy] = [("A", false), ("B", true)].map(|(name, moved)| Instance {
            hardware: Mark::of(name),
            boot: Mark::of(name),
            moved,
        });
        let mut holder = Holder { absence, ..Holder::new(first, start) };
        let story = [(copy, absence / 2), (first, absence), (copy, absence + IN_FLIGHT)];
        assert_eq!(story.map(|(who, after)| holder.judge(who, start + after)), [Undecided, Speaks, Clone]);
    }

    #[test]
    fn the_machine_that_made_the_key_wins_even_if_it_comes_second() {
        let story = [("B1*", 0), ("A1", 5), ("B1*", 6), ("A1", 20), ("B1*", 21)];
        assert_eq!(verdicts(&story), [Speaks, Undecided, Speaks, Clone]);
    }

    #[test]
    fn a_copy_on_the_same_hardware_is_found_out_by_the_first_speaking_on() {
        let story = [("A1", 0), ("A2", 1), ("A1", 15), ("A2", 16), ("A1", 30), ("A2", 31)];
        assert_eq!(verdicts(&story), [Speaks, Speaks, Undecided, Speaks, Clone]);
    }

    #[test]
    fn one_very_late_request_from_before_a_reboot_stops_nobody() {
        let story = [("A1", 0), ("A2", 1), ("A1", 60), ("A2", 61), ("A2", 91)];
        assert_eq!(verdicts(&story), [Speaks, Speaks, Undecided, Speaks]);
    }

    #[test]
    fn a_copy_that_was_heard_once_may_later_replace_a_machine_that_has_died() {
        let story = [("A1", 0), ("B1*", 1), ("A1", 15), ("B1*", 3600)];
        assert_eq!(verdicts(&story), [Undecided, Speaks, Speaks]);
    }
}
