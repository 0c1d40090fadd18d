//! How far this machine's clock is from the coordinator's.

/// Coarse, so that a message stays the same from try to try.
pub fn skew_in_words(millis_ahead: i64) -> String {
    let amount = match (millis_ahead.abs() + 30_000) / 60_000 {
        minutes @ ..180 => format!("{minutes} min"),
        minutes @ ..4320 => format!("{} hours", (minutes + 30) / 60),
        minutes => format!("{} days", (minutes + 720) / 1440),
    };
    format!("{amount} {} the coordinator's", if millis_ahead > 0 { "ahead of" } else { "behind" })
}
