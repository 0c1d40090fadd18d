//! Lengths of time, as a spec writes them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::Invalid;
use crate::text::printable;
use crate::text_type::as_text;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span(pub Duration);

impl FromStr for Span {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        // In lower case, so that `5M` is minutes and not months.
        humantime::parse_duration(&text.trim().to_ascii_lowercase()).map(Self).map_err(|_| {
            Invalid(format!(
                "`{}` is not a length of time; write one such as 90s or 10m",
                printable(text, 20)
            ))
        })
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Longer units would be written with letters that differ only in case.
        match (self.0.as_secs(), self.0.subsec_millis()) {
            (seconds, 0) if seconds > 0 && seconds % 3600 == 0 => write!(f, "{}h", seconds / 3600),
            (seconds, 0) if seconds > 0 && seconds % 60 == 0 => write!(f, "{}m", seconds / 60),
            (seconds, 0) => write!(f, "{seconds}s"),
            (seconds, millis) => write!(f, "{seconds}s {millis}ms"),
        }
    }
}

as_text!(Span);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_back_what_it_writes_and_needs_a_unit() {
        for (text, shown) in [("5M", "5m"), ("1h 30m", "90m"), ("2d", "48h"), ("1500ms", "1s 500ms")] {
            let span: Span = text.parse().unwrap();
            assert_eq!((span.to_string(), shown.parse()), (shown.to_owned(), Ok(span)));
        }
        assert!("30".parse::<Span>().is_err());
    }
}
