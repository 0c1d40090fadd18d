//! A unified diff of two texts.

const CONTEXT: usize = 2;
const MOST_LINES: usize = 200;
/// Beyond this many pairs of lines, all between the first and the last change is shown as replaced.
const MOST_PAIRS: usize = 1 << 20;

/// Each line comes with ` `, `-` or `+`, or is the `@` heading of a hunk.
pub fn unified(old: &str, new: &str) -> Vec<(char, String)> {
    let (old, new): (Vec<_>, Vec<_>) =
        (old.split_inclusive('\n').collect(), new.split_inclusive('\n').collect());
    let edits = edits(&old, &new);
    let is_shown = |index: usize| {
        let near = &edits[index.saturating_sub(CONTEXT)..edits.len().min(index + CONTEXT + 1)];
        near.iter().any(|(sign, _)| *sign != ' ')
    };
    let (mut lines, mut numbers) = (Vec::new(), (1, 1));
    for (index, (sign, line)) in edits.iter().enumerate() {
        if is_shown(index) {
            if index == 0 || !is_shown(index - 1) {
                lines.push(('@', format!("@ -{} +{} @@", numbers.0, numbers.1)));
            }
            lines.push((*sign, line.trim_end_matches(['\n', '\r']).to_owned()));
        }
        numbers = (numbers.0 + usize::from(*sign != '+'), numbers.1 + usize::from(*sign != '-'));
    }
    if lines.len() > MOST_LINES {
        let rest = lines.split_off(MOST_LINES);
        lines.push(('@', format!("@ {} more lines @@", rest.len())));
    }
    lines
}

/// By the longest common subsequence of what lies between the common start and end.
fn edits<'a>(old: &[&'a str], new: &[&'a str]) -> Vec<(char, &'a str)> {
    let start = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let end = old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(a, b)| a == b).count();
    let (from, to) = (&old[start..old.len() - end], &new[start..new.len() - end]);
    let mut edits: Vec<_> = old[..start].iter().map(|line| (' ', *line)).collect();
    let (mut i, mut j) = (0, 0);
    if from.len().saturating_mul(to.len()) <= MOST_PAIRS {
        let mut common = vec![vec![0u32; to.len() + 1]; from.len() + 1];
        for (i, j) in (0..from.len()).rev().flat_map(|i| (0..to.len()).rev().map(move |j| (i, j))) {
            common[i][j] = if from[i] == to[j] {
                common[i + 1][j + 1] + 1
            } else {
                common[i + 1][j].max(common[i][j + 1])
            };
        }
        while i < from.len() && j < to.len() {
            let edit = match from[i] == to[j] {
                true => (' ', from[i]),
                false if common[i + 1][j] >= common[i][j + 1] => ('-', from[i]),
                false => ('+', to[j]),
            };
            (i, j) = (i + usize::from(edit.0 != '+'), j + usize::from(edit.0 != '-'));
            edits.push(edit);
        }
    }
    edits.extend(from[i..].iter().map(|line| ('-', *line)));
    edits.extend(to[j..].iter().map(|line| ('+', *line)));
    edits.extend(old[old.len() - end..].iter().map(|line| (' ', *line)));
    edits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shows_each_change_with_its_neighbors() {
        let text = |words: &str| words.replace(' ', "\n") + "\n";
        let lines = unified(&text("a b c d e f g h i"), &text("x b c d e f g i j"));
        let shown: Vec<_> = lines.iter().map(|(sign, line)| format!("{sign}{line}")).collect();
        assert_eq!(shown.join("|"), "@@ -1 +1 @@|-a|+x| b| c|@@ -6 +6 @@| f| g|-h| i|+j");
    }
}
