//! Reading a script or a request file with no cluster: how each option is taken, and what is likely a mistake.

use std::collections::BTreeMap;
use std::path::Path;

use bstr::ByteSlice;
use frontend::text_file::TextFile;
use model::config::Complex;
use model::{Amount, NameValue, ValueType};

use super::script::{DIRECTIVE_PREFIX, Script};
use crate::GridEngine;
use crate::conf::{self, FieldReading, FileReport, Remark};
use crate::options::{Attribute, Given, Location, ParsedJob, Tool, notation, read_lines};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Script,
    RequestFile,
}

enum Severity {
    Warning,
    /// `qsub` would refuse it.
    Error,
}

/// The pseudo variables that the scheduler expands in paths.
const PATH_VARIABLES: [&str; 6] = ["HOME", "USER", "JOB_ID", "JOB_NAME", "HOSTNAME", "TASK_ID"];

/// What a file is, if its name or its text says that it holds options.
fn recognise(file: &TextFile) -> Option<Kind> {
    let name = file.path().file_name().unwrap_or_default().to_string_lossy();
    let lines = || file.raw_lines().map(<[u8]>::trim_ascii);
    let marks_script =
        |line: &[u8]| ["#!", "!/", "#$", "#PBS", "#SBATCH"].iter().any(|mark| line.starts_with_str(mark));
    let first = lines().find(|line| !line.is_empty() && !line.starts_with(b"#"));
    if name.ends_with("sge_request") || first.is_some_and(|line| line.starts_with(b"-")) {
        Some(Kind::RequestFile)
    } else {
        let extension = name.rsplit_once('.').map(|(_, extension)| extension);
        let by_name = matches!(extension, Some("sh" | "bash" | "csh" | "sge" | "qsub" | "job" | "pbs"));
        (by_name || lines().any(marks_script)).then_some(Kind::Script)
    }
}

/// Any file that Grid Engine's commands read. What is neither a request file nor configuration is a script.
pub fn check_file(path: &Path, text: &[u8]) -> FileReport {
    let file = TextFile::new(path, text);
    let kind = recognise(&file);
    if kind.is_none()
        && let Some(report) = conf::check_file(path, text)
    {
        return report;
    }
    let name = if kind == Some(Kind::RequestFile) { "request file" } else { "job script" };
    let report = FileReport { kind: name, fields: Vec::new(), warnings: Vec::new(), errors: Vec::new() };
    let mut checker = Checker { path, report, parsed: ParsedJob::default(), set_on: BTreeMap::new() };
    if kind.is_none() {
        checker.note(None, Severity::Warning, "it has no directives and is no configuration file that qconf reads");
    }
    let kind = kind.unwrap_or(Kind::Script);
    match kind {
        Kind::RequestFile => match file.bytes() {
            Ok(text) => checker.options(kind, text),
            Err(problem) => checker.report.errors.push(problem),
        },
        Kind::Script => match Script::new(&GridEngine, path, text.to_vec()) {
            Err(error) => checker.note(None, Severity::Error, error.to_string()),
            Ok(script) => {
                checker.options(kind, &script.text);
                checker.layout(&script.text);
                let foreign = script.foreign_directives(&GridEngine);
                for text in script.warnings.into_iter().chain(foreign) {
                    checker.note(None, Severity::Warning, text);
                }
            }
        },
    }
    checker.combinations();
    checker.report.warnings.sort_by_key(|warning| warning.line);
    checker.report
}

struct Checker<'a> {
    path: &'a Path,
    report: FileReport,
    parsed: ParsedJob,
    /// Where each attribute was last set.
    set_on: BTreeMap<&'static str, Option<usize>>,
}

impl Checker<'_> {
    fn note(&mut self, line: Option<usize>, severity: Severity, text: impl Into<String>) {
        let remarks = match severity {
            Severity::Warning => &mut self.report.warnings,
            Severity::Error => &mut self.report.errors,
        };
        remarks.push(Remark { file: self.path.display().to_string(), line, field: None, message: text.into() });
    }

    fn options(&mut self, kind: Kind, text: &[u8]) {
        let prefix = if kind == Kind::Script { DIRECTIVE_PREFIX.as_bytes() } else { b"" };
        for (location, found) in read_lines(Tool::Qsub, kind == Kind::RequestFile, self.path, text, prefix) {
            let line = if let Location::Line { number, .. } = location { Some(number) } else { None };
            let refuse = |checker: &mut Self, error: anyhow::Error| {
                let said = format!("{error:#}");
                checker.note(line, Severity::Error, said.strip_prefix(&format!("{location}: ")).unwrap_or(&said));
            };
            for given in found.map_err(|error| refuse(self, error)).unwrap_or_default() {
                if let Err(error) = self.option(line, &given) {
                    refuse(self, error);
                }
                if kind == Kind::Script && given.option.flag.name == "-C" {
                    self.note(line, Severity::Warning, "-C has no effect in a script");
                }
            }
        }
    }

    fn option(&mut self, line: Option<usize>, given: &Given) -> anyhow::Result<()> {
        let attribute = self.parsed.apply_one(given)?;
        let flag = given.option.flag;
        let operand = given.operand.to_str_lossy();

        let described = if operand.is_empty() { flag.help.to_owned() } else { format!("{}: {operand}", flag.help) };
        let value = match attribute {
            // Their values come from the surroundings, and may be secret.
            Some(_) if matches!(flag.name, "-cwd" | "-v") => described,
            Some(attribute) if attribute.show(&self.parsed).is_empty() => format!("{}: the default", attribute.label),
            Some(attribute) => format!("{}: {}", attribute.label, attribute.show(&self.parsed)),
            None => described,
        };
        self.report.fields.push(FieldReading { line: line.unwrap_or(0), name: flag.name.into(), value });

        // The report has a place for the file and the line.
        let location = format!("{}: ", given.location);
        let mut warnings: Vec<_> = self.parsed.warnings.drain(..).map(|text| text.replacen(&location, "", 1)).collect();
        warnings.extend(unexpanded(flag.name, &operand));
        if operand.contains('<') && operand.contains('>') {
            warnings.push(format!("\"{operand}\" looks like a placeholder that was not filled in"));
        }
        if let Some(attribute) = attribute {
            self.set_on.insert(attribute.name, line);
        }
        if flag.name == "-l" {
            let mut requests = Vec::new();
            (notation::RESOURCES.read)(&mut requests, given.operand.as_bstr())?;
            let complexes = Complex::built_in();
            for (severity, text) in requests.iter().filter_map(|request| resource(request, &complexes)) {
                self.note(line, severity, text);
            }
        }
        for text in warnings {
            self.note(line, Severity::Warning, text);
        }
        Ok(())
    }

    /// Lines that look like directives or like `#!`, and are neither.
    fn layout(&mut self, text: &[u8]) {
        let mut only_comments = true;
        for (line, number) in text.lines().zip(1..) {
            let trimmed = line.trim_ascii_start();
            let has_option = |rest: &[u8]| rest.trim_ascii_start().starts_with(b"-");
            let warning = match trimmed {
                [b'#', b'$', rest @ ..] if trimmed != line && has_option(rest) => "an indented directive is ignored",
                [b'#', b' ', b'$', rest @ ..] | [b'$', b'#', rest @ ..] if has_option(rest) => {
                    "this is no directive; one starts with \"#$\""
                }
                [b'#', b'!', ..] if only_comments && (number > 1 || trimmed != line) => {
                    "\"#!\" counts only at the very start of the file"
                }
                [b'!', b'/', ..] | [b'!', b'#', ..] if only_comments => "an interpreter's line starts with \"#!\"",
                _ => "",
            };
            if !warning.is_empty() {
                self.note(Some(number), Severity::Warning, warning);
            }
            only_comments &= trimmed.is_empty() || (trimmed.starts_with(b"#") && !trimmed.starts_with(b"#!"));
        }
    }

    fn combinations(&mut self) {
        let is_set = |name| Attribute::named(name).is_ok_and(|attribute| !attribute.show(&self.parsed).is_empty());
        let rules = [
            ("e", is_set("j"), "-e has no effect beside -j y"),
            ("tc", !is_set("t"), "-tc has no effect unless the job is given -t"),
            ("masterq", !is_set("pe"), "-masterq has no effect unless the job is given -pe"),
            ("M", !is_set("m"), "no mail is sent unless the job is given -m"),
            (
                "b",
                self.parsed.client_options.binary == Some(true),
                "with -b y the script is not copied; its host must find it",
            ),
        ];
        let broken: Vec<_> = rules.into_iter().filter(|&(name, applies, _)| applies && is_set(name)).collect();
        for (name, _, text) in broken {
            self.note(self.set_on.get(name).copied().flatten(), Severity::Warning, text);
        }
    }
}

fn unexpanded(flag: &str, operand: &str) -> Option<String> {
    let in_path = matches!(flag, "-o" | "-e" | "-i" | "-S" | "-wd");
    let expanded = |name: &&str| in_path && PATH_VARIABLES.iter().any(|known| name.starts_with(known));
    let name = operand.split('$').skip(1).find(|name| !expanded(name))?;
    let name = name.split(['/', '.', ',', ':', ' ']).next().filter(|name| !name.is_empty())?;
    let hint = if in_path { format!("; paths know ${}", PATH_VARIABLES.join(", $")) } else { String::new() };
    Some(format!("no shell reads this line, so ${name} stays as it is{hint}"))
}

/// Only the built-in resources can be judged: a site may have any others.
fn resource(request: &NameValue, complexes: &[Complex]) -> Option<(Severity, String)> {
    let NameValue { name, value } = request;
    let Some(complex) = complexes.iter().find(|complex| complex.name == *name || complex.shortcut == *name) else {
        let torque =
            [("walltime", "h_rt"), ("nodes", "-pe"), ("ncpus", "-pe")].into_iter().find(|(pbs, _)| name == pbs);
        let names = complexes.iter().map(|complex| complex.name.as_str());
        let meant = match torque {
            Some((_, ours)) => ours,
            None if name.len() > 3 => model::nearest(name, names)?,
            None => return None,
        };
        return Some((
            Severity::Warning,
            format!("\"{name}\" is not built in; unless the site has it, did you mean {meant}?"),
        ));
    };
    match complex.kind.parse(value) {
        Err(error) => Some((Severity::Error, format!("-l {name}: {error}"))),
        Ok(amount) if complex.kind == ValueType::Memory => {
            let tiny = (Amount::ONE..Amount::whole(1 << 20)).contains(&amount.number()?);
            let bare = value.ends_with(|c: char| c.is_ascii_digit());
            (tiny && bare)
                .then(|| (Severity::Warning, format!("{request} is in bytes; a unit such as M or G is missing")))
        }
        Ok(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn check(text: &str) -> FileReport {
        crate::testing::register();
        check_file(Path::new("file"), text.as_bytes())
    }

    #[test]
    fn each_likely_mistake_is_found_on_its_line() {
        let mistakes = [
            ("#!/bin/bash", "only at the very start"),
            ("!/bin/bash", "starts with \"#!\""),
            ("#$ -N two words", "needs quotes"),
            ("#$ -o a.log -o b.log", "replaces \"a.log\""),
            ("#$ -o $SGE_TASK_ID.log", "$SGE_TASK_ID stays as it is"),
            ("#$ -j y -e err", "-e has no effect"),
            ("  #$ -cwd", "indented"),
            ("#$ -l h_rt=1:00", "not a time"),
            ("#$ -l hvmem=1G", "did you mean h_vmem?"),
            ("#$ -l mem_free=4", "in bytes"),
            ("#$ -A <account>", "placeholder"),
            ("#$ -tc 2", "-tc has no effect"),
        ];
        for (line, expected) in mistakes {
            let report = check(&format!("#$ -V\n{line}\ntrue\n"));
            let remarks = [report.warnings, report.errors].concat();
            assert!(matches!(&remarks[..], [it] if it.line == Some(2) && it.message.contains(expected)), "{remarks:?}");
        }
    }

    #[test]
    fn a_sound_script_gets_only_readings() {
        let report = check("#!/bin/sh\n#$ -l h_rt=60,gpu=1 -o $JOB_NAME.log # note\n#$ -l h_vmem=2G\n");
        assert_eq!((report.kind, report.warnings.len(), report.errors.len()), ("job script", 0, 0));
        assert_eq!(report.fields[2].value, "hard resource list: h_rt=60,gpu=1,h_vmem=2G");
    }

    #[test]
    fn the_kind_of_a_file_is_told_from_its_text() {
        assert_eq!(check("# defaults\n-l h_rt=60\n").kind, "request file");
        assert_eq!(check("qname all.q\n").kind, "queue");
    }

    proptest! {
            #![proptest_config(crate::testing::seeded(2000))]

            #[test]
            fn remarks_lie_on_lines_of_the_file(text in "#!\n(#\\$ ?-[a-zA-Z]{1,2} [ -~é]{0,8}\r?\n|.{0,6}\n){0,4}") {
                let report = check(&text);
    let lines = text.lines().count();
                prop_assert!(report.warnings.iter().chain(&report.errors).all(|it| it.line.is_none_or(|line| line <= lines)));
            }
        }
}
