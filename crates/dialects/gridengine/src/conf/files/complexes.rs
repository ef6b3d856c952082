//! The table of complexes.

use model::ValueType;
use model::config::{Complex, Kind, Notation, Object, ObjectKey, Record};

use super::{Reading, Source};

/// The least width of each column, without the blank after it.
const WIDTHS: [usize; 8] = [19, 10, 9, 5, 11, 10, 8, 7];
/// How much wider than its longest entry a column is.
const MARGIN: usize = 3;

/// The columns are a complex's attributes, in their order.
pub fn print_complexes<'a>(complexes: impl IntoIterator<Item = &'a Complex>) -> String {
    let cells = |complex: &Complex| complex.as_record().lines().into_iter().map(|(_, value)| value).collect();
    let rows: Vec<Vec<String>> = complexes.into_iter().map(cells).collect();
    let widths: Vec<_> = (0..WIDTHS.len())
        .map(|column| rows.iter().map(|row| row[column].len() + MARGIN).fold(WIDTHS[column], usize::max))
        .collect();
    let line =
        |row: &[String]| row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:<width$} ")).collect::<String>();
    let mut names: Vec<_> = Complex::ATTRIBUTES.iter().map(|attribute| attribute.name.to_owned()).collect();
    names[0].insert(0, '#');
    let header = line(&names);
    let body: String = rows.iter().map(|row| format!("{}\n", line(row).trim_end())).collect();
    let footer = "# >#< starts a comment but comments are not saved across edits --------";
    format!("{header}\n#{}\n{body}{footer}\n", "-".repeat(header.len() - 1))
}

/// As opposed to one complex with an attribute on each line.
pub fn is_table(source: &Source) -> bool {
    source.lines().first().is_none_or(|line| line.text.split_whitespace().count() > 2)
}

pub fn is_row(text: &str) -> bool {
    let cells: Vec<_> = text.split_whitespace().collect();
    cells.len() >= WIDTHS.len() && ValueType::read(cells[2]).is_ok()
}

pub fn read(source: &Source, reading: &mut Reading) {
    let mut has_more_columns = None;
    for line in source.lines() {
        let cells = line.text.split_whitespace().collect::<Vec<_>>();
        let at = Some(line.number);
        if let Some(missing) = Complex::ATTRIBUTES.get(cells.len()) {
            reading.fail(
                at,
                Some(missing.name),
                format!("the row of \"{}\" ends before this column; it needs 8", cells[0]),
            );
            continue;
        }
        if cells.len() > WIDTHS.len() {
            has_more_columns = has_more_columns.or(at);
        }
        let mut complex = Complex::default();
        for (attribute, cell) in Complex::ATTRIBUTES.iter().zip(&cells) {
            if let Err(problem) = complex.as_record_mut().set(attribute, cell) {
                reading.fail(at, Some(attribute.name), format!("complex \"{}\": {problem}", cells[0]));
            }
        }
        let values: Vec<_> = complex.as_record().lines().into_iter().skip(1).map(|(_, value)| value).collect();
        reading.understood(line.number, cells[0], values.join(" "));
        let key = ObjectKey::new(Kind::Complex, cells[0]);
        if let Some(first) = reading.locations.line(&key, None) {
            reading.fail(at, None, format!("{key} is already defined on line {first}; keep one"));
        }
        reading.place(key, None, line.number);
        reading.objects.push(Object::Complex(complex));
    }
    if has_more_columns.is_some() {
        reading.warn(has_more_columns, None, "Gridmill has no columns after urgency, so they are left out");
    }
}
