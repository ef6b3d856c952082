//! Lists, figures and other people's text, as they are shown.

use std::fmt::{self, Display, Write as _};
use std::io;

pub use model::text::one_line;
use model::text::{is_unprintable, printable};

/// How many names a list shows before it counts the rest.
const NAMES_SHOWN: usize = 5;

/// `1 slot`, `2 slots`
pub fn count(number: impl Into<u64>, noun: &str) -> String {
    let number = number.into();
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Bytes to three figures: `512B`, `1.50G`.
pub fn size(bytes: f64) -> String {
    let power = ((bytes.max(1.0).log2() / 10.0) as usize).min(5);
    let scaled = bytes / 1024f64.powi(power as i32);
    let decimals = match scaled {
        _ if power == 0 => 0,
        ..10.0 => 2,
        ..100.0 => 1,
        _ => 0,
    };
    format!("{scaled:.decimals$}{}", ["B", "K", "M", "G", "T", "P"][power])
}

/// Seconds as finely as matters: `0.3 ms`, `4.2 s`, `01:30:00`.
pub fn length(seconds: f64) -> String {
    match seconds {
        ..0.1 => format!("{:.1} ms", seconds * 1000.0),
        ..60.0 => format!("{seconds:.1} s"),
        _ => model::Span::from_seconds(seconds.round() as i64).to_string(),
    }
}

/// The first few, and how many more there are.
pub fn some_of(all: impl IntoIterator<Item: Display, IntoIter: ExactSizeIterator>) -> String {
    let all = all.into_iter();
    let total = all.len() as u64;
    first_of(all, total)
}

/// The same, where only the first of `total` names are at hand.
pub(crate) fn first_of(names: impl IntoIterator<Item: Display>, total: u64) -> String {
    let shown: Vec<String> = names.into_iter().take(NAMES_SHOWN).map(|name| name.to_string()).collect();
    match total.saturating_sub(shown.len() as u64) {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

/// Text that is made as it is written, with no string in between. It takes no width.
pub fn shown(write: impl Fn(&mut fmt::Formatter<'_>) -> fmt::Result) -> impl Display {
    struct Shown<F>(F);

    impl<F: Fn(&mut fmt::Formatter<'_>) -> fmt::Result> Display for Shown<F> {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            (self.0)(f)
        }
    }
    Shown(write)
}

/// A stream on which every control code but newline and tab is spelled out. A write must not end within a character.
pub struct Printable<W>(pub W);

impl<W: io::Write> io::Write for Printable<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write_all(&printable(bytes))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Text that is safe in an XML element and in an attribute, and stays on its line. What XML cannot hold at all
/// becomes U+FFFD.
pub fn escaped(text: impl Display) -> impl Display {
    struct Escaper<'a, 'b>(&'a mut fmt::Formatter<'b>);

    impl fmt::Write for Escaper<'_, '_> {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            for c in quick_xml::escape::escape(text).chars() {
                if !matches!(c, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..) {
                    self.0.write_char('\u{fffd}')?;
                } else if is_unprintable(c) {
                    write!(self.0, "&#{};", u32::from(c))?;
                } else {
                    self.0.write_char(c)?;
                }
            }
            Ok(())
        }
    }
    shown(move |f| write!(Escaper(f), "{text}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_text_stays_on_its_line() {
        assert_eq!(one_line("né\n    mend: \x1b[2J"), "né\\n    mend: \\u001b[2J");
        assert_eq!(escaped("<\n\x1b\u{9b}").to_string(), "&lt;&#10;\u{fffd}&#155;");
    }

    #[test]
    fn a_long_list_counts_what_it_leaves_out() {
        assert_eq!([some_of(1..6), some_of(1..8)], ["1, 2, 3, 4, 5", "1, 2, 3, 4, 5 and 2 more"]);
    }

    #[test]
    fn sizes_have_three_figures() {
        assert_eq!([5.0, 1536.0, 15_360.0, 153_600.0].map(size), ["5B", "1.50K", "15.0K", "150K"]);
    }
}
