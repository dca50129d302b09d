//! Owns the two-column file that `net.topology.table.file.name` names, as Hadoop's `TableMapping` lays it out.

use std::path::Path;

use crate::error::Error;
use crate::hosts;
use crate::source::Source;

/// Reads a host and its value from each line, in order, so that a map collected from them keeps a host's last row.
///
/// Blank lines and `#` comments are skipped. Any other line without exactly two columns is an error: Hadoop skips it,
/// which leaves the host in the default rack.
pub fn read(path: &Path) -> Result<Vec<(String, String)>, Error> {
    let source = Source::read_lossy(path)?;
    let mut rows = Vec::new();
    for (line, words) in source.words() {
        let refuse = |cause: &str| Err(Error::at(source.line(line), cause));
        match words.collect::<Vec<_>>()[..] {
            [] => {}
            [_, value] if value.contains(char::REPLACEMENT_CHARACTER) => {
                return refuse("not valid UTF-8; save the file as UTF-8");
            }
            [host, value] => {
                hosts::check_name(host, "separate the columns with spaces or tabs", || source.line(line))?;
                rows.push((host.to_owned(), value.to_owned()));
            }
            ref columns => {
                return refuse(&format!("expected 2 columns with spaces or tabs between, not {}", columns.len()));
            }
        }
    }
    Ok(rows)
}
