//! Picks, from what a plugin wrote during a call, the line that best explains a trap. A trap itself says nothing.

use crate::sandbox::one_line;

const TRACEBACK_OPENING: &str = "Traceback (most recent call last)";

#[derive(Default)]
pub(crate) struct LastWords {
    /// The last error that it logged.
    error: Option<String>,
    /// The first line on its standard error, or the exception of the last Python traceback there.
    stderr: Option<String>,
    /// Within a traceback: its innermost place so far.
    traceback: Option<String>,
}

impl LastWords {
    pub fn hear_error(&mut self, message: &str) {
        let mut lines = LastWords::default();
        if message.starts_with(TRACEBACK_OPENING) {
            message.lines().for_each(|line| lines.hear_stderr(line));
        }
        self.error = Some(lines.take().unwrap_or_else(|| one_line(message)));
    }

    pub fn hear_stderr(&mut self, line: &str) {
        match &mut self.traceback {
            _ if line.is_empty() => {}
            _ if line.starts_with(TRACEBACK_OPENING) => self.traceback = Some(String::new()),
            Some(place) if line.starts_with(' ') => {
                if let Some(frame) = line.trim_start().strip_prefix("File ") {
                    *place = format!(" (at {})", frame.replace('"', ""));
                }
            }
            Some(place) => {
                self.stderr = Some(one_line(&format!("{line}{place}")));
                self.traceback = None;
            }
            None => _ = self.stderr.get_or_insert_with(|| one_line(line)),
        }
    }

    pub fn take(&mut self) -> Option<String> {
        let LastWords { error, stderr, .. } = std::mem::take(self);
        error.or(stderr)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TRACEBACK: &str = "Traceback (most recent call last):\n  File \"/0/heddle.py\", line 9, in place\n    return \
                             rule(job)\n           ^^^^^^^^^\n  File \"/0/policy.py\", line 4, in rule\nKeyError: 'team'\n";
    const EXCEPTION: &str = "KeyError: 'team' (at /0/policy.py, line 4, in rule)";

    #[test]
    fn a_python_fault_is_summed_up_by_its_exception() {
        let chained = "Traceback (most recent call last):\nValueError: 1\n\nDuring handling, another occurred:\n\n";
        for (case, stderr, expected) in [
            ("the interpreter's own panic follows", format!("{TRACEBACK}\nthread panicked at lib.rs"), EXCEPTION),
            ("other output came first", format!("a warning\n{TRACEBACK}"), EXCEPTION),
            ("one exception led to another", format!("{chained}{TRACEBACK}"), EXCEPTION),
            ("it is not Python", "\npanic: no nodes\ngoroutine 1".into(), "panic: no nodes"),
        ] {
            let mut words = LastWords::default();
            stderr.lines().for_each(|line| words.hear_stderr(line));
            assert_eq!(words.take().as_deref(), Some(expected), "{case}");
        }
        let mut words = LastWords::default();
        words.hear_error(TRACEBACK);
        assert_eq!(words.take().as_deref(), Some(EXCEPTION));
    }
}
