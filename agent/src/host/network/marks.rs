//! Sharing a file with others: muster's lines stand in a marked block, and those that must give way are
//! commented out in a way that can be reversed.

const BEGIN: &str = "# Begin of what muster wrote from `host.network`. Changes here are overwritten.\n";
const END: &str = "# End of what muster wrote.\n";
const HIDDEN: &str = "#muster# ";

pub fn block(lines: &str) -> String {
    if lines.is_empty() { String::new() } else { format!("{BEGIN}{lines}{END}") }
}

pub fn with_block_last(text: String, lines: &str) -> String {
    let newline = if lines.is_empty() || text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    text + newline + &block(lines)
}

pub fn hidden(line: &str) -> String {
    format!("{HIDDEN}{line}")
}

/// What is left for the program that reads the file.
pub fn without_blocks(text: &str) -> String {
    let (mut kept, mut rest) = (String::new(), text);
    // A block that has lost its end is left alone, since what follows may be another's.
    while let Some((inside, after)) = rest.split_once(END) {
        kept += inside.rsplit_once(BEGIN).map_or(inside, |(before, _)| before);
        rest = after;
    }
    kept + rest
}

/// The file as it would be without muster.
pub fn original(text: &str) -> String {
    without_blocks(text).split_inclusive('\n').map(|line| line.strip_prefix(HIDDEN).unwrap_or(line)).collect()
}
