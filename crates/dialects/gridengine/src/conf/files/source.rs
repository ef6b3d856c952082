//! A file as people save it, and what was made of each of its lines.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use frontend::remarks::{FieldReading, Remark};
use frontend::text_file::{TextFile, without_comment};
use model::Name;
use model::config::{Config, ConfigError, FullNames, Object, ObjectKey};

/// A file without its comments and blank lines, and with continued lines joined.
pub struct Source {
    path: PathBuf,
    lines: Vec<SourceLine>,
    /// Why it is not text, if it is not.
    unreadable: Option<Remark>,
}

/// One line, with those that continue it.
pub struct SourceLine {
    /// Where it begins, from 1.
    pub number: usize,
    pub text: String,
}

impl SourceLine {
    pub fn key_and_value(&self) -> (&str, &str) {
        self.text.split_once(char::is_whitespace).map_or((&self.text, ""), |(key, value)| (key, value.trim()))
    }
}

impl Source {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let file = TextFile::open(path)?;
        file.text()?;
        Ok(Self::of(&file))
    }

    pub fn new(path: &Path, bytes: &[u8]) -> Self {
        Self::of(&TextFile::new(path, bytes))
    }

    /// A file that is not text still has its lines, so that its kind can be told. Reading it then fails.
    pub fn of(file: &TextFile) -> Self {
        let mut lines = Vec::<SourceLine>::new();
        let mut continued = false;
        for (number, raw) in (1..).zip(file.raw_lines()) {
            let raw = &*String::from_utf8_lossy(raw);
            let kept = without_comment(raw).trim();
            if kept.is_empty() && !raw.trim().is_empty() {
                continue;
            }
            let part = kept.strip_suffix('\\');
            let text = part.unwrap_or(kept);
            match lines.last_mut() {
                Some(line) if continued => line.text.push_str(text),
                _ => lines.push(SourceLine { number, text: text.into() }),
            }
            // Folding puts a blank after a comma, which is no part of the value.
            if let Some(line) = lines.last_mut().filter(|line| part.is_some() && line.text.ends_with(", ")) {
                line.text.pop();
            }
            continued = part.is_some();
        }
        for line in lines.iter_mut() {
            line.text = line.text.trim().into();
        }
        lines.retain(|line| !line.text.is_empty());
        Self { path: file.path().into(), lines, unreadable: file.text().err() }
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The line that begins at this number, as it was written.
    pub fn line(&self, number: usize) -> Option<&SourceLine> {
        self.lines.binary_search_by_key(&number, |line| line.number).ok().map(|at| &self.lines[at])
    }

    pub fn lines(&self) -> &[SourceLine] {
        &self.lines
    }

    pub fn file_name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into()
    }
}

/// The file and line from which each object and field came.
#[derive(Clone, Debug, Default)]
pub struct Locations(BTreeMap<(ObjectKey, Option<Name>), (String, usize)>);

impl Locations {
    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub(super) fn line(&self, object: &ObjectKey, field: Option<&str>) -> Option<usize> {
        self.find(object, field).map(|&(_, line)| line)
    }

    /// The field's place, or else its object's.
    fn find(&self, object: &ObjectKey, field: Option<&str>) -> Option<&(String, usize)> {
        [field, None].into_iter().find_map(|field| self.0.get(&(object.clone(), field.map(Name::from))))
    }

    /// The error, after its file and line if it came from one.
    pub fn locate(&self, error: &ConfigError) -> String {
        let place = self.find(&error.object, error.field.as_deref());
        format!("{}{error}", place.map(|(file, line)| format!("{file}:{line}: ")).unwrap_or_default())
    }
}

/// What was made of a file. Its objects count only if it has no errors.
#[derive(Debug, Default)]
pub struct Reading {
    file: String,
    pub objects: Vec<Object>,
    pub fields: Vec<FieldReading>,
    pub locations: Locations,
    /// Of the hosts that it names with a domain.
    pub full_names: FullNames,
    pub warnings: Vec<Remark>,
    pub errors: Vec<Remark>,
}

impl Reading {
    pub(in crate::conf) fn of(source: &Source) -> Self {
        let errors = Vec::from_iter(source.unreadable.clone());
        Self { file: source.path.display().to_string(), errors, ..Self::default() }
    }

    /// Fails with every error, a line each.
    pub fn checked(self) -> anyhow::Result<Self> {
        const SHOWN: usize = 10;
        let errors: Vec<_> = self.errors.iter().take(SHOWN).map(Remark::to_string).collect();
        if errors.is_empty() { Ok(self) } else { Err(anyhow::anyhow!(errors.join("\n"))) }
    }

    fn remark(&self, line: Option<usize>, field: Option<&str>, message: String) -> Remark {
        Remark { file: self.file.clone(), line, field: field.map(Name::from), message }
    }

    pub(in crate::conf) fn fail(&mut self, line: Option<usize>, field: Option<&str>, message: impl Into<String>) {
        self.errors.push(self.remark(line, field, message.into()));
    }

    pub(super) fn warn(&mut self, line: Option<usize>, field: Option<&str>, message: impl Into<String>) {
        self.warnings.push(self.remark(line, field, message.into()));
    }

    pub(in crate::conf) fn place(&mut self, object: ObjectKey, field: Option<&str>, line: usize) {
        self.locations.0.insert((object, field.map(Name::from)), (self.file.clone(), line));
    }

    /// Fails if the name would be taken for that of another host, in the file or in the cluster.
    pub(super) fn name_host(&mut self, line: Option<usize>, typed: &str, current: &Config) {
        if let Err(problem) = current.full_names.check(typed).and_then(|()| self.full_names.add(typed)) {
            self.fail(line, None, problem);
        }
    }

    pub(super) fn understood(&mut self, line: usize, name: &str, value: String) {
        self.fields.push(FieldReading { line, name: name.into(), value });
    }
}
