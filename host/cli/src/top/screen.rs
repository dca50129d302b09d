//! Owns the terminal while `top` runs, and gives it back as it was.

use std::env;
use std::io::stdin;

use anyhow::Context;
use rustix::process::{Signal, getpid, kill_process};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};

use crate::output::terminal::{self, Size, Stream};

/// To the alternate screen, with no cursor, and with no wrapping in case the terminal takes a character for wider.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE: &str = "\x1b[?7h\x1b[?25h\x1b[?1049l";
const HOME: &str = "\x1b[H";
const CLEAR_LINE: &str = "\x1b[2K";

/// For a terminal that does not say.
const DEFAULT_SIZE: Size = Size { width: 80, height: 24 };

/// Dropping it restores the terminal.
pub struct Screen {
    before: Termios,
}

impl Screen {
    pub fn enter() -> anyhow::Result<Screen> {
        let screen = Screen { before: tcgetattr(stdin()).context("cannot read the terminal's settings")? };
        screen.take().map(|()| screen)
    }

    pub fn size(&self) -> Size {
        terminal::size().unwrap_or(DEFAULT_SIZE)
    }

    pub fn is_styled(&self) -> bool {
        env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
    }

    /// `lines` must fill it from top to bottom.
    pub fn draw(&self, lines: &[String]) -> anyhow::Result<()> {
        let lines = lines.join(&format!("\r\n{CLEAR_LINE}"));
        terminal::write(Stream::Stdout, format!("{HOME}{CLEAR_LINE}{lines}").as_bytes())
    }

    /// Does what Ctrl-Z would, and returns when the shell resumes the process.
    pub fn suspend(&self) -> anyhow::Result<()> {
        self.give_back();
        kill_process(getpid(), Signal::TSTP)?;
        self.take()
    }

    fn take(&self) -> anyhow::Result<()> {
        let mut raw = self.before.clone();
        raw.make_raw();
        tcsetattr(stdin(), OptionalActions::Drain, &raw).context("cannot change the terminal's settings")?;
        terminal::write(Stream::Stdout, ENTER.as_bytes())
    }

    fn give_back(&self) {
        let _ = terminal::write(Stream::Stdout, LEAVE.as_bytes());
        let _ = tcsetattr(stdin(), OptionalActions::Drain, &self.before);
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.give_back();
    }
}
