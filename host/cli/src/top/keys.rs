//! Owns the reading of what a terminal sends for each key.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Char(char),
    Enter,
    Escape,
    Backspace,
    Up,
    Down,
    /// Also Shift-Tab.
    Left,
    /// Also Tab.
    Right,
    PageUp,
    PageDown,
    Home,
    End,
    Interrupt,
    Suspend,
}

/// A terminal sends a key's whole sequence at once. Sequences that mean nothing here are skipped.
pub fn parse(bytes: &[u8]) -> Vec<Key> {
    let text = String::from_utf8_lossy(bytes);
    let (mut chars, mut keys) = (text.chars().peekable(), Vec::new());
    while let Some(c) = chars.next() {
        keys.extend(match c {
            '\x1b' if chars.next_if(|&next| next == '[' || next == 'O').is_some() => {
                let number = String::from_iter(std::iter::from_fn(|| chars.next_if(|next| (' '..'@').contains(next))));
                chars.next().and_then(|last| sequence(&number, last))
            }
            '\x1b' => Some(Key::Escape),
            '\r' | '\n' => Some(Key::Enter),
            '\t' => Some(Key::Right),
            '\x7f' | '\x08' => Some(Key::Backspace),
            '\x03' => Some(Key::Interrupt),
            '\x1a' => Some(Key::Suspend),
            c => (!c.is_control()).then_some(Key::Char(c)),
        });
    }
    keys
}

fn sequence(number: &str, last: char) -> Option<Key> {
    Some(match (number, last) {
        (_, 'A') => Key::Up,
        (_, 'B') => Key::Down,
        (_, 'C') => Key::Right,
        (_, 'D' | 'Z') => Key::Left,
        (_, 'H') | ("1" | "7", '~') => Key::Home,
        (_, 'F') | ("4" | "8", '~') => Key::End,
        ("5", '~') => Key::PageUp,
        ("6", '~') => Key::PageDown,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_sequence_is_taken_for_a_letter() {
        use Key::*;
        let typed = "j\x1b[A\x1bOB\x1b[6~\x1b[15;2~\x1bOQé\x1b[1;5C\x01\x1b";
        assert_eq!(parse(typed.as_bytes()), [Char('j'), Up, Down, PageDown, Char('é'), Right, Escape]);
    }
}
