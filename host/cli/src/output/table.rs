//! Owns the two layouts for people: columns, and one record's fields. Both make their text printable.

use std::fmt::{self, Display};

use super::columns::{Columns, Fitted, cut};
use super::terminal;
use super::text::printable;

/// It fits stdout if that is a terminal, and is whole otherwise.
pub struct Table<const N: usize> {
    columns: Columns,
    spare: Vec<&'static str>,
}

/// Names and values, one to a line. Empty values are left out.
#[derive(Default)]
pub struct Fields(Vec<(&'static str, String)>);

impl<const N: usize> Table<N> {
    pub fn new(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Table<N> {
        Table { columns: Columns::new(&headings, rows), spare: Vec::new() }
    }

    /// Names the columns that a narrow terminal can best do without, the first to go first.
    pub fn sparing(self, spare: &[&'static str]) -> Table<N> {
        Table { spare: spare.into(), ..self }
    }
}

impl<const N: usize> Display for Table<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(terminal::Size { width, .. }) = terminal::size() else {
            return self.columns.whole().iter().try_for_each(|line| writeln!(f, "{line}"));
        };
        let Fitted { lines, dropped, is_cut } = self.columns.within(width, &self.spare);
        lines.iter().try_for_each(|line| writeln!(f, "{line}"))?;
        let lack = match dropped.join(", ") {
            _ if dropped.is_empty() && !is_cut => return Ok(()),
            names if names.is_empty() => names,
            names => format!(", with {names}"),
        };
        writeln!(f, "{}", cut(&format!("(Cut to fit. Add `| cat` for all of it{lack}.)"), width))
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
    fn the_later_lines_of_a_value_cannot_pass_for_fields() {
        let fields = Fields::default().with("Name", "a\nState  b").with("Queue", "");
        assert_eq!(fields.to_string(), "Name   a\n       State  b\n");
    }
}
