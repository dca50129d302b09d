//! Owns the lining up of cells in columns, by the width that they have on a screen, and the fitting of those to one.

use console::{measure_text_width, truncate_str};

use super::text::printable;

const GAP: &str = "  ";
const CUT: &str = "…";

/// Where nothing is cut, a wider cell overflows its column, and leaves the other rows as they are.
const MAX_ALIGNED: usize = 64;

/// How narrow a column may be made. The first has ids, which are of use only whole.
const NARROWEST: usize = 14;
const NARROWEST_FIRST: usize = 48;

/// The first row has the headings. Every cell is printable.
pub struct Columns(Vec<Vec<String>>);

pub struct Fitted {
    pub lines: Vec<String>,
    /// The headings of the columns for which there was no room.
    pub dropped: Vec<String>,
    pub is_cut: bool,
}

impl Columns {
    pub fn new<R: IntoIterator<Item = String>>(headings: &[&str], rows: impl IntoIterator<Item = R>) -> Columns {
        // Every cell has a word, so that `awk` counts columns alike on each row.
        let cell = |text: String| if text.is_empty() { "-".into() } else { printable(&text) };
        let rows = rows.into_iter().map(|row| row.into_iter().map(cell).collect());
        Columns([headings.iter().map(|&heading| heading.into()).collect()].into_iter().chain(rows).collect())
    }

    /// With nothing left out, however long the lines get.
    pub fn whole(&self) -> Vec<String> {
        let widths = Vec::from_iter(self.widths().map(|width| width.min(MAX_ALIGNED)));
        self.0.iter().map(|row| join(row.iter().zip(widths.iter().copied()))).collect()
    }

    /// With no line wider than `room`. The widest columns are narrowed. If that is not enough, columns go: those named
    /// in `spare`, in that order, and then the others from the right.
    pub fn within(&self, room: usize, spare: &[&str]) -> Fitted {
        let (headings, mut widths) = (&self.0[0], Vec::from_iter(self.widths()));
        let narrowest = |(column, &width): (usize, &usize)| {
            width.min(if column == 0 { NARROWEST_FIRST.min(room) } else { NARROWEST.max(headings[column].len()) })
        };
        let narrowest = Vec::from_iter(widths.iter().enumerate().map(narrowest));
        let total = |shown: &[usize], widths: &[usize]| {
            shown.iter().map(|&column| widths[column] + GAP.len()).sum::<usize>() - GAP.len()
        };

        let mut shown = Vec::from_iter(0..headings.len());
        let named = spare.iter().filter_map(|&name| headings.iter().position(|heading| heading == name));
        for column in named.chain((1..headings.len()).rev()) {
            if total(&shown, &narrowest) > room {
                shown.retain(|&other| other != column);
            }
        }
        let natural = widths.clone();
        widths.iter_mut().for_each(|width| *width = room.min(*width));
        while total(&shown, &widths) > room
            && let Some(&widest) = shown.iter().filter(|&&it| widths[it] > narrowest[it]).max_by_key(|&&it| widths[it])
        {
            widths[widest] -= 1;
        }

        let line = |row: &Vec<String>| join(shown.iter().map(|&it| (cut(&row[it], widths[it]), widths[it])));
        let dropped = (0..headings.len()).filter(|column| !shown.contains(column));
        Fitted {
            lines: self.0.iter().map(line).collect(),
            dropped: dropped.map(|column| headings[column].clone()).collect(),
            is_cut: shown.iter().any(|&column| widths[column] < natural[column]),
        }
    }

    fn widths(&self) -> impl Iterator<Item = usize> {
        let widest = move |column: usize| self.0.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
        (0..self.0[0].len()).map(widest)
    }
}

/// At most `room` wide on a screen, with a mark if some of it is gone.
pub fn cut(text: &str, room: usize) -> String {
    truncate_str(text, room, if room == 0 { "" } else { CUT }).into_owned()
}

/// The last cell is not padded.
fn join(cells: impl Iterator<Item = (impl AsRef<str>, usize)>) -> String {
    let (mut line, mut padding) = (String::new(), String::new());
    for (cell, width) in cells {
        line.extend([padding.as_str(), cell.as_ref()]);
        padding = " ".repeat(width.saturating_sub(measure_text_width(cell.as_ref()))) + GAP;
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    fn columns<const N: usize>(headings: [&str; N], rows: &[[&str; N]]) -> Columns {
        Columns::new(&headings, rows.iter().map(|row| row.map(String::from)))
    }

    #[test]
    fn columns_line_up_whatever_the_cells_hold() {
        let lines = columns(["A", "B"], &[["é\n", ""], ["日本", "x"], ["e\u{301}", "y"]]).whole();
        assert_eq!(lines, ["A     B", "é\\n   -", "日本  x", "e\u{301}     y"]);
    }

    #[test]
    fn text_is_cut_before_a_column_goes_and_an_id_is_cut_last() {
        let id = "application_1700000000000_0001";
        let table = columns(["ID", "AGE", "USER", "NAME"], &[[id, "3m", "ann", "a name of twenty-six chars"]]);
        for (room, row, dropped) in [
            (69, format!("{id}  3m   ann   a name of twenty-six chars"), ""),
            (60, format!("{id}  3m   ann   a name of twenty…"), ""),
            (55, format!("{id}  ann   a name of twenty…"), "AGE"),
            (40, format!("{id}  ann"), "AGE NAME"),
            (12, "application…".into(), "AGE USER NAME"),
        ] {
            let fitted = table.within(room, &["AGE"]);
            assert_eq!((&fitted.lines[1], fitted.dropped.join(" ").as_str()), (&row, dropped), "in {room}");
            assert_eq!(fitted.is_cut, row.contains(CUT), "in {room}");
        }
    }

    #[test]
    fn no_line_is_wider_than_the_room() {
        let (wide, odd) = ("日本語".repeat(40), "\x1b[31m🧵e\u{301}".repeat(20));
        let table = columns(["A", "B", "C"], &[[&wide, "x", &odd], [&odd, &wide, ""]]);
        for room in 0..300 {
            let lines = table.within(room, &[]).lines;
            assert!(lines.iter().all(|line| measure_text_width(line) <= room), "in {room}: {lines:?}");
        }
    }
}
