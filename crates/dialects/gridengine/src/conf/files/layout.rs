//! Columns and folded lines, as Grid Engine prints them.

use model::config::Kind;

const LINE_WIDTH: usize = 80;

/// A line for each key and value.
pub fn columns<'a>(kind: Kind, lines: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let width = match kind {
        Kind::Queue | Kind::ExecHost => 21,
        Kind::Pe | Kind::Checkpoint => 18,
        Kind::Calendar => 16,
        Kind::Complex => 11,
        Kind::Userset => 7,
        Kind::Global | Kind::HostConfig => 28,
        Kind::Scheduler => 33,
        _ => 0,
    };
    lines.into_iter().map(|(key, value)| format!("{key:<width$} {value}\n")).collect()
}

/// Breaks long lines after a comma or at a blank, with a backslash.
pub fn fold(text: &str) -> String {
    let mut folded = String::new();
    for line in text.lines() {
        let indent = line.len() - line.trim_start_matches(|c| c != ' ').trim_start_matches(' ').len();
        let (head, mut rest) = line.split_at(indent);
        folded.push_str(head);
        while let Some(end) = (indent + rest.len() > LINE_WIDTH).then(|| break_in(rest, indent)).flatten() {
            folded.push_str(&format!("{} \\\n{:indent$}", &rest[..end], ""));
            rest = rest[end..].trim_start_matches(' ');
        }
        folded.push_str(rest);
        folded.push('\n');
    }
    folded
}

/// The last break that leaves room for the backslash, else the first. None is inside quotes or a run of blanks,
/// where it would change the value.
fn break_in(text: &str, indent: usize) -> Option<usize> {
    let bytes = text.as_bytes();
    let mut quoted = false;
    let mut best = None;
    for at in 1..bytes.len() {
        quoted ^= bytes[at - 1] == b'"';
        let breaks = match (bytes[at - 1], bytes[at], bytes.get(at + 1)) {
            (b',', next, _) => !b" #".contains(&next),
            (before, b' ', after) => before != b' ' && after != Some(&b' '),
            _ => false,
        };
        if indent + at > LINE_WIDTH - 2 && best.is_some() {
            break;
        }
        best = if breaks && !quoted { Some(at) } else { best };
    }
    best
}
