//! Owns what the command prints: tables for people and JSON for programs. No text from the cluster reaches a terminal
//! without passing through [`text::printable`].

pub mod columns;
pub mod json;
pub mod lines;
pub mod log;
pub mod table;
pub mod terminal;
pub mod text;

use std::fmt::Display;

use clap::Args;
use serde_json::Value;

#[derive(Args, Clone, Copy)]
pub struct Format {
    /// Print JSON, for programs
    #[arg(long, global = true, display_order = 102)]
    pub json: bool,
}

impl Format {
    /// Prints one of two forms of an answer. `for_people` must be printable already, as tables are.
    pub fn show(self, json: Value, for_people: impl Display) -> anyhow::Result<()> {
        let text = if self.json { json::to_text(&json) } else { for_people.to_string() };
        terminal::write(terminal::Stream::Stdout, text.as_bytes())
    }

    /// As [`Format::show`], with one line for people.
    pub fn confirm(self, json: Value, line: impl Display) -> anyhow::Result<()> {
        self.show(json, text::printable(&line.to_string()) + "\n")
    }
}
