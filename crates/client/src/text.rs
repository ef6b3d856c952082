//! Putting text together without a string in between.

use std::fmt::{self, Display, Write as _};

/// Items with a separator between them.
pub fn joined<I>(items: I, separator: &'static str) -> impl Display
where
    I: IntoIterator<Item: Display> + Clone,
{
    shown(move |f| {
        let mut items = items.clone().into_iter().enumerate();
        items.try_for_each(|(index, item)| write!(f, "{}{item}", if index == 0 { "" } else { separator }))
    })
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

/// Text that is safe in an XML element and in an attribute. What XML cannot hold at all becomes U+FFFD.
pub fn escaped(text: impl Display) -> impl Display {
    struct Escaper<'a, 'b>(&'a mut fmt::Formatter<'b>);

    impl fmt::Write for Escaper<'_, '_> {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            let allowed = |c| matches!(c, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..);
            for (index, piece) in text.split(|c| !allowed(c)).enumerate() {
                self.0.write_str(if index == 0 { "" } else { "\u{fffd}" })?;
                self.0.write_str(&quick_xml::escape::escape(piece))?;
            }
            Ok(())
        }
    }
    shown(move |f| write!(Escaper(f), "{text}"))
}
