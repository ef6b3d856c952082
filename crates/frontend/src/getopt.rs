//! Command lines as GNU getopt reads them: flags may be joined, glued to their values, and follow operands.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use lexopt::{Arg, Parser};
use model::Bytes;

use crate::flag::Flag;

/// A command line, split.
#[derive(Debug, Default)]
pub struct CommandLine {
    /// In the order given. A flag that takes no value has an empty one.
    pub options: Vec<(&'static Flag, Bytes)>,
    pub operands: Vec<Bytes>,
}

/// Where options may stand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Anywhere,
    /// The first operand is a program, and all that follows is its own.
    OptionsFirst,
}

/// Why a command line cannot be split. Each names the option, with its dashes.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("unknown option {0}")]
    Unknown(String),
    #[error("option {0} needs a value")]
    MissingValue(&'static str),
    #[error("option {0} takes no value")]
    UnexpectedValue(&'static str),
}

/// Each flag takes one word, or none.
pub fn split(words: Vec<Bytes>, flags: &'static [Flag], order: Order) -> Result<CommandLine, Error> {
    let mut parser = Parser::from_args(words.into_iter().map(|word| OsString::from_vec(word.into())));
    // To getopt, the value of `-N=x` is `=x`.
    parser.set_short_equals(false);
    let mut line = CommandLine::default();
    // The parser fails only on a value that was joined to a long flag and not taken, and that is refused below.
    while let Ok(Some(argument)) = parser.next() {
        let name = match argument {
            Arg::Short(letter) => format!("-{letter}"),
            Arg::Long(name) => format!("--{name}"),
            Arg::Value(operand) => {
                line.operands.push(bytes(operand));
                if order == Order::OptionsFirst {
                    line.operands.extend(parser.try_raw_args().into_iter().flatten().map(bytes));
                }
                continue;
            }
        };
        let flag = flags.iter().find(|flag| flag.name == name).ok_or(Error::Unknown(name))?;
        let value = if !flag.takes.is_empty() {
            parser.value().map_err(|_| Error::MissingValue(flag.name))?
        } else if flag.name.starts_with("--") && parser.optional_value().is_some() {
            return Err(Error::UnexpectedValue(flag.name));
        } else {
            OsString::new()
        };
        line.options.push((flag, bytes(value)));
    }
    Ok(line)
}

fn bytes(word: OsString) -> Bytes {
    word.into_vec().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const FLAGS: &[Flag] = &[
        Flag::switch("-h", "hold"),
        Flag::value("-N", "name", "name it"),
        Flag::switch("--wait", "wait"),
        Flag::value("--time", "limit", "limit it"),
    ];

    fn read(line: &str, order: Order) -> String {
        match split(line.split(' ').map(Bytes::from).collect(), FLAGS, order) {
            Ok(line) => {
                let options: Vec<_> =
                    line.options.iter().map(|(flag, value)| format!("{}({value})", flag.name)).collect();
                format!("{} {:?}", options.join(" "), line.operands)
            }
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn short_and_long_options_are_read_as_getopt_reads_them() {
        for (line, expected) in [
            ("-hN=x a -N -h -- -h", r#"-h() -N(=x) -N(-h) ["a", "-h"]"#),
            ("--time=5 - --time 6 --wait", r#"--time(5) --time(6) --wait() ["-"]"#),
            ("--wait=no -h", "option --wait takes no value"),
            ("--time", "option --time needs a value"),
            ("-h=", "unknown option -="),
        ] {
            assert_eq!(read(line, Order::Anywhere), expected);
        }
    }

    #[test]
    fn a_program_keeps_its_own_options() {
        assert_eq!(read("-h ls -N -- x", Order::OptionsFirst), r#"-h() ["ls", "-N", "--", "x"]"#);
    }
}
