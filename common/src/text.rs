//! Helpers for text that people read.

/// The candidate that `word` is most likely a slip for.
pub fn nearest<'a>(word: &str, candidates: &[&'a str]) -> Option<&'a str> {
    let fold = |text: &str| text.to_lowercase().replace(['-', '_'], "");
    let word = fold(word);
    candidates
        .iter()
        .map(|candidate| (strsim::damerau_levenshtein(&word, &fold(candidate)), *candidate))
        .filter(|(distance, candidate)| {
            let candidate = fold(candidate);
            *distance <= (word.len().max(candidate.len()) / 3).max(1)
                || (word.len() >= 3 && (candidate.starts_with(&word) || word.starts_with(&candidate)))
        })
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// Says that `word` is no known `what`, with the nearest valid name or else the choices.
pub fn unknown(what: &str, word: &str, candidates: &[&str]) -> String {
    const LONGEST_LIST: usize = 24;
    let start = format!("unknown {what} `{}`", printable(word, 64));
    match nearest(word, candidates) {
        Some(nearest) => format!("{start}; did you mean `{nearest}`?"),
        None if candidates.is_empty() || candidates.len() > LONGEST_LIST => start,
        None => format!("{start}; expected one of: {}", candidates.join(", ")),
    }
}

/// `text` as one line of at most `limit` characters that cannot steer a terminal.
pub fn printable(text: &str, limit: usize) -> String {
    let reorders = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut line: String =
        text.chars().take(limit).map(|c| if c.is_control() || reorders(c) { ' ' } else { c }).collect();
    if text.chars().nth(limit).is_some() {
        line.push('…');
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_only_what_is_near() {
        let fields = ["role", "count", "nodeIP", "externalIP", "labels"];
        assert_eq!(nearest("lables", &fields), Some("labels"));
        assert_eq!(nearest("node_ip", &fields), Some("nodeIP"));
        assert_eq!(nearest("Count", &fields), Some("count"));
        assert_eq!(nearest("banana", &fields), None);
    }

    #[test]
    fn printable_drops_escapes_and_cuts() {
        assert_eq!(printable("a\x1b[2Jb\nc", 20), "a [2Jb c");
        assert_eq!(printable("äöüß", 2), "äö…");
    }
}
