//! A figure over time, in block characters.

use std::io::{self, Write};

const COLUMNS: usize = 64;
const ROWS: usize = 6;
const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// One figure's points, beside what was asked for.
pub struct Plot<'a> {
    /// Each value holds from the time before until its own.
    pub points: &'a [(f64, f64)],
    /// Drawn as a dashed line.
    pub asked: Option<f64>,
    pub show: fn(f64) -> String,
}

impl Plot<'_> {
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let top = self.points.iter().map(|point| point.1).chain(self.asked).fold(0.0, f64::max);
        if top <= 0.0 {
            return Ok(());
        }
        let Some(&(end, _)) = self.points.last() else { return Ok(()) };
        let eighths = |value: f64| (value / top * (ROWS * 8) as f64).ceil() as usize;
        let heights: Vec<usize> = (0..COLUMNS).map(|column| eighths(self.peak_of(column, end))).collect();
        let asked = self.asked.map(|asked| (eighths(asked).saturating_sub(1) / 8, asked));
        for row in (0..ROWS).rev() {
            let asked = asked.filter(|&(at, _)| at == row).map(|(_, asked)| asked);
            let cell = |height: &usize| match height.saturating_sub(row * 8).min(8) {
                0 if asked.is_some() => '╌',
                part => EIGHTHS[part],
            };
            let label = if row == ROWS - 1 { Some(top) } else { asked }.map(self.show).unwrap_or_default();
            let cells: String = heights.iter().map(cell).collect();
            let line = format!("{label:>9} │{cells}{}", if asked.is_some() { " asked" } else { "" });
            writeln!(out, "{}", line.trim_end())?;
        }
        writeln!(out, "{:>9} └{:─>COLUMNS$}", 0, format!(" {}", frontend::text::length(end)))
    }

    /// The highest value that touches a column, so that no peak falls between two.
    fn peak_of(&self, column: usize, end: f64) -> f64 {
        let [from, until] = [column, column + 1].map(|edge| end * edge as f64 / COLUMNS as f64);
        let starts = std::iter::once(0.0).chain(self.points.iter().map(|point| point.0));
        let touching = starts.zip(self.points).filter(|(start, point)| *start < until && point.0 > from);
        touching.map(|(_, point)| point.1).fold(0.0, f64::max)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_brief_peak_and_the_request_are_both_drawn() {
        let points = [(500.0, 1.0), (500.1, 6.0), (1000.0, 1.0)];
        let mut out = Vec::new();
        super::Plot { points: &points, asked: Some(3.0), show: |value| value.to_string() }.write(&mut out).unwrap();
        let text = String::from_utf8(out).unwrap();
        let lines: Vec<&str> = text.lines().map(str::trim).collect();
        assert_eq!(lines[0], format!("6 │{}█", " ".repeat(32)));
        assert_eq!(lines[3], format!("3 │{}█{} asked", "╌".repeat(32), "╌".repeat(31)));
        assert_eq!(lines[5], format!("│{}", "█".repeat(64)));
    }
}
