//! What all commands say about their own use: `-help`, mistaken flags and warnings.

use std::io::Write;

use anyhow::{Error, Result, anyhow};
pub use frontend::command::{complain, warn};
pub use frontend::flag::{Flag, Help};

pub(crate) const HELP: Flag = Flag::switch("-help", "print this help");

/// Writes `-help`, and returns the exit status.
pub(crate) fn help(out: &mut dyn Write, Help { synopsis, flags }: &Help) -> Result<u8> {
    writeln!(out, "Gridmill {}\nusage: {synopsis}", env!("CARGO_PKG_VERSION"))?;
    for Flag { name, operand, help, .. } in flags() {
        let form = if operand.is_empty() { format!("[{name}]") } else { format!("[{name} {operand}]") };
        writeln!(out, "   {form:<40} {help}")?;
    }
    Ok(0)
}

/// The error for a flag that is not among `flags`. It names the nearest that is.
pub(crate) fn unknown_flag<'a>(typed: &str, flags: impl IntoIterator<Item = &'a Flag>) -> Error {
    // Dashes are left out of the comparison, or every short flag would be near every other.
    let bare = typed.trim_start_matches('-');
    let names = flags.into_iter().map(|flag| flag.name.trim_start_matches('-'));
    match model::nearest(bare, names.filter(|name| bare.len() > 1 || name.eq_ignore_ascii_case(bare))) {
        Some(name) => anyhow!("unknown option \"{typed}\"; did you mean \"-{name}\"?"),
        None => anyhow!("unknown option \"{typed}\"; -help lists the options"),
    }
}

/// The error for a flag that lacks what must follow it.
pub(crate) fn missing_operand(flag: &Flag) -> Error {
    anyhow!("option {} must be followed by {}", flag.name, flag.operand)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FLAGS: &[Flag] = &[Flag::switch("-cwd", "run here"), Flag::value("-N", "name", "name the job")];

    #[test]
    fn a_mistyped_flag_gets_the_nearest_name() {
        let said = |typed| unknown_flag(typed, FLAGS).to_string();
        assert_eq!(said("-cdw"), "unknown option \"-cdw\"; did you mean \"-cwd\"?");
        assert_eq!(said("--cwd"), "unknown option \"--cwd\"; did you mean \"-cwd\"?");
        assert_eq!(said("-n"), "unknown option \"-n\"; did you mean \"-N\"?");
        assert_eq!(said("-x"), "unknown option \"-x\"; -help lists the options");
    }

    #[test]
    fn help_has_a_line_for_each_flag() {
        let mut out = Vec::new();
        help(&mut out, &Help { synopsis: "qsub [options]", flags: || FLAGS.to_vec() }).unwrap();
        let text = String::from_utf8(out).unwrap();
        let lines: Vec<Vec<_>> = text.lines().skip(1).map(|line| line.split_whitespace().take(2).collect()).collect();
        assert_eq!(lines, [["usage:", "qsub"], ["[-cwd]", "run"], ["[-N", "name]"]]);
    }
}
