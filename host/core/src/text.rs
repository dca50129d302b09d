//! Bounds on the text that callers hand in.

use crate::Error;

/// Refuses a name that is too long to keep.
pub(crate) fn bounded(field: &str, text: &str, max_bytes: usize) -> Result<(), Error> {
    match text.len() {
        length if length > max_bytes => {
            Err(Error::Invalid(format!("{field} is {length} bytes long, and may be at most {max_bytes}")))
        }
        _ => Ok(()),
    }
}

/// Keeps the end of a long message, where its cause tends to be, and says that it was cut.
pub(crate) fn tail(text: String, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text;
    }
    let kept = &text[text.ceil_char_boundary(text.len() - max_bytes)..];
    format!("Diagnostic messages truncated, showing last {} chars out of {}:\n...{kept}", kept.len(), text.len())
}
