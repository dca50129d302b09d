//! Owns the reading of `file:` URIs, which Hadoop takes wherever it takes a local path.

use std::path::PathBuf;

/// The path that `text` names: that of a local `file:` URI, or else the text itself.
pub(crate) fn to_path(text: &str) -> PathBuf {
    match local_part(text) {
        Some(path) => percent_decode(path).unwrap_or_else(|| path.to_owned()).into(),
        None => text.into(),
    }
}

/// Whether `text` is a URL of anything but a local file.
pub(crate) fn is_remote(text: &str) -> bool {
    text.contains("://") && local_part(text).is_none()
}

fn local_part(text: &str) -> Option<&str> {
    let (_, rest) = text.split_once(':').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("file"))?;
    let Some(rest) = rest.strip_prefix("//") else { return Some(rest) };
    Some(rest.strip_prefix("localhost").unwrap_or(rest)).filter(|path| path.starts_with('/'))
}

/// `None` if a `%` begins no escape, in which case the writer meant it literally.
fn percent_decode(text: &str) -> Option<String> {
    let mut parts = text.split('%');
    let mut bytes = parts.next()?.as_bytes().to_vec();
    for part in parts {
        let (digits, rest) = part.split_at_checked(2).filter(|(digits, _)| !digits.starts_with('+'))?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend(rest.as_bytes());
    }
    String::from_utf8(bytes).ok()
}
