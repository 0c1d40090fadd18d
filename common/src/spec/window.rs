//! A maintenance window.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::problem::{Path, Problems};
use crate::Invalid;
use crate::span::Span;
use crate::text::{printable, unknown};
use crate::text_type::as_text;

const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const LENGTHS: std::ops::RangeInclusive<Duration> = Duration::from_secs(60)..=Duration::from_secs(7 * 86_400);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    /// The days on which it opens, such as `[sat, sun]`; by default all.
    #[serde(default)]
    pub days: Vec<Day>,
    /// When it opens, such as `02:00`.
    pub start: TimeOfDay,
    /// How long it stays open. A node whose turn has begun finishes it.
    pub length: Span,
    /// Such as `Europe/Berlin`; by default UTC.
    pub time_zone: Option<String>,
}

/// Counted from Monday.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Day(usize);

impl FromStr for Day {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let lower = text.trim().to_ascii_lowercase();
        let found = DAYS.iter().position(|day| lower.len() >= 3 && day.starts_with(&lower));
        found.map(Self).ok_or_else(|| Invalid(unknown("day", text, &DAYS)))
    }
}

impl fmt::Display for Day {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(DAYS[self.0])
    }
}

as_text!(Day);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TimeOfDay {
    hour: i8,
    minute: i8,
}

impl FromStr for TimeOfDay {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parts = text.trim().split_once(':').filter(|(_, minute)| minute.len() == 2);
        match parts.map(|(hour, minute)| (hour.parse(), minute.parse())) {
            Some((Ok(hour @ 0..24), Ok(minute @ 0..60))) => Ok(Self { hour, minute }),
            _ => Err(Invalid(format!("`{}` is not a time from 00:00 to 23:59", printable(text, 20)))),
        }
    }
}

impl fmt::Display for TimeOfDay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:02}:{:02}", self.hour, self.minute)
    }
}

as_text!(TimeOfDay);

impl Window {
    pub(super) fn check(&self, path: &Path, problems: &Problems<'_>) {
        if !LENGTHS.contains(&self.length.0) {
            problems.error(&path.key("length"), "a window lasts between a minute and seven days");
        }
        #[cfg(feature = "zones")]
        if self.zone().is_none() {
            problems.error(&path.key("timeZone"), "no such time zone; write one like Europe/Berlin");
        }
    }
}

/// The agent has no use for the time zones' megabyte.
#[cfg(feature = "zones")]
mod calendar {
    use jiff::ToSpan;
    use jiff::tz::{TimeZone, TimeZoneDatabase};

    use super::{Day, Window};
    use crate::timestamp::Timestamp;

    impl Window {
        pub(super) fn zone(&self) -> Option<TimeZone> {
            TimeZoneDatabase::bundled().get(self.time_zone.as_deref().unwrap_or("UTC").trim()).ok()
        }

        /// When it opens next, or `None` while it is open.
        pub fn next_opening(&self, now: Timestamp) -> Option<Timestamp> {
            let zone = self.zone().unwrap_or(TimeZone::UTC);
            let today =
                jiff::Timestamp::from_millisecond(now.millis()).ok()?.to_zoned_datetime(zone.clone()).date();
            let dates = (-8..=8).filter_map(|offset: i32| today.checked_add(offset.days()).ok());
            let mut openings = dates
                .filter(|date| {
                    let day = Day(date.weekday().to_monday_zero_offset() as usize);
                    self.days.is_empty() || self.days.contains(&day)
                })
                .filter_map(|date| {
                    date.at(self.start.hour, self.start.minute, 0, 0).to_zoned_datetime(zone.clone()).ok()
                })
                .map(|opening| Timestamp::from_millis(opening.timestamp().as_millisecond()));
            openings.find(|opening| now < *opening + self.length.0).filter(|opening| now < *opening)
        }
    }

    #[cfg(test)]
    mod tests {
        use super::*;

        #[test]
        fn runs_past_midnight_and_follows_summer_time() {
            let window = r#"{"days":["Sat"],"start":"23:00","length":"3h","timeZone":"europe/berlin"}"#;
            let window: Window = serde_json::from_str(window).unwrap();
            for (now, opening) in [
                ("2026-03-21T21:59:59Z", Some("2026-03-21T22:00:00Z")),
                ("2026-03-21T22:00:00Z", None),
                ("2026-03-22T00:59:59Z", None),
                ("2026-03-22T01:00:00Z", Some("2026-03-28T22:00:00Z")),
                ("2026-03-30T00:00:00Z", Some("2026-04-04T21:00:00Z")),
            ] {
                let opening = opening.map(|text| text.parse().unwrap());
                assert_eq!(window.next_opening(now.parse().unwrap()), opening, "{now}");
            }
        }
    }
}
