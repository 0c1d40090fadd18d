//! Helpers for text that people read.

const LONGEST_SLIP: usize = 256;

/// The candidate that `word` is most likely a slip for.
pub fn nearest<'a>(word: &str, candidates: &[&'a str]) -> Option<&'a str> {
    // The cost grows with the word, which may be a whole request.
    if word.len() > LONGEST_SLIP {
        return None;
    }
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

/// A `%` that two hex digits do not follow stands for itself.
pub fn percent_decoded(text: &str) -> Vec<u8> {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        let coded =
            piece.split_at_checked(2).and_then(|(hex, rest)| Some((u8::from_str_radix(hex, 16).ok()?, rest)));
        let (byte, rest) = coded.unwrap_or((b'%', piece));
        bytes.push(byte);
        bytes.extend(rest.as_bytes());
    }
    bytes
}

/// A text file's content: UTF-8, or the UTF-16 that Windows PowerShell writes. An error names its line.
pub fn decode(bytes: &[u8]) -> Result<String, (usize, &'static str)> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = rest.as_chunks::<2>();
        let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>();
        text.ok().filter(|_| odd.is_empty()).ok_or((1, "the file is broken UTF-16"))
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => str::from_utf8(rest).map(str::to_owned).map_err(|error| {
            let line = 1 + rest[..error.valid_up_to()].iter().filter(|byte| **byte == b'\n').count();
            (line, "this line is not UTF-8; save the file as UTF-8")
        }),
    }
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
