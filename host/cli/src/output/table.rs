//! Owns the two layouts for people: columns, and one record's fields. Both make their text printable.

use std::fmt::{self, Display};

use super::text::printable;

/// A longer cell overflows its column, and leaves the other rows as they are.
const MAX_COLUMN_CHARS: usize = 64;

pub struct Table<const N: usize>(Vec<[String; N]>);

/// Names and values, one to a line. Empty values are left out.
#[derive(Default)]
pub struct Fields(Vec<(&'static str, String)>);

impl<const N: usize> Table<N> {
    pub fn new(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Table<N> {
        let rows = rows.into_iter().map(|row| row.map(|cell| printable(&cell)));
        Table([headings.map(str::to_owned)].into_iter().chain(rows).collect())
    }
}

impl<const N: usize> Display for Table<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widest = |column: usize| self.0.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let widths: Vec<usize> = (0..N - 1).map(|column| widest(column).min(MAX_COLUMN_CHARS)).collect();
        for row in &self.0 {
            // Every cell has a word, so that `awk` counts columns alike on each row.
            let cells = row.each_ref().map(|cell| if cell.is_empty() { "-" } else { cell });
            for (cell, &width) in cells.iter().zip(&widths) {
                write!(f, "{cell:width$}  ")?;
            }
            writeln!(f, "{}", cells[N - 1])?;
        }
        Ok(())
    }
}

impl Fields {
    pub fn with(mut self, name: &'static str, value: impl Display) -> Fields {
        self.0.push((name, value.to_string()));
        self
    }
}

impl Display for Fields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.0.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
        for (name, value) in &self.0 {
            for (index, line) in value.trim_end().lines().enumerate() {
                let name = if index == 0 { name } else { "" };
                writeln!(f, "{name:width$}  {}", printable(&line.replace('\t', "    ")))?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_whatever_the_cells_hold() {
        let table = Table::new(["A", "B"], [["é\n", ""], ["", "x"]].map(|row| row.map(String::from)));
        assert_eq!(table.to_string(), "A    B\né\\n  -\n-    x\n");
    }

    #[test]
    fn the_later_lines_of_a_value_cannot_pass_for_fields() {
        let fields = Fields::default().with("Name", "a\nState  b").with("Queue", "");
        assert_eq!(fields.to_string(), "Name   a\n       State  b\n");
    }
}
