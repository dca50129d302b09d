//! Owns the judgement of whether one key is a misspelling of another.

const MAX_EDITS: usize = 2;
/// One edit is allowed per this many characters that differ, so that queue `a` is no misspelling of queue `b`.
const CHARS_PER_EDIT: usize = 4;

/// The known key that `key` most likely misspells.
pub(crate) fn closest<'a>(key: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    known.filter_map(|candidate| Some((edits(key, candidate)?, candidate))).min().map(|(_, candidate)| candidate)
}

fn edits(key: &str, candidate: &str) -> Option<usize> {
    if key.len().abs_diff(candidate.len()) > MAX_EDITS {
        return None;
    }
    if loosely(key).eq(loosely(candidate)) {
        return Some(0);
    }
    let (key, candidate) = differing_parts(key, candidate);
    // `rm1` and `rm2`, or `team1` and `team2`, are two things.
    if key.trim_end_matches(char::is_numeric) == candidate.trim_end_matches(char::is_numeric) {
        return None;
    }
    // So are a minimum and its maximum.
    if key.replace("min", "max") == candidate.replace("min", "max") {
        return None;
    }
    let allowed = (key.len().max(candidate.len()) / CHARS_PER_EDIT).min(MAX_EDITS);
    Some(strsim::osa_distance(&key, &candidate)).filter(|&edits| edits <= allowed)
}

/// A key's characters without regard to case, or to which separator was used.
fn loosely(key: &str) -> impl Iterator<Item = char> {
    key.chars().map(|c| if matches!(c, '-' | '_') { '.' } else { c.to_ascii_lowercase() })
}

/// What is left of two keys without the dotted parts that both begin and end with.
fn differing_parts(left: &str, right: &str) -> (String, String) {
    let (left, right): (Vec<_>, Vec<_>) = (left.split('.').collect(), right.split('.').collect());
    let head = left.iter().zip(&right).take_while(|(a, b)| a == b).count();
    let (left, right) = (&left[head..], &right[head..]);
    let tail = left.iter().rev().zip(right.iter().rev()).take_while(|(a, b)| a == b).count();
    (left[..left.len() - tail].join("."), right[..right.len() - tail].join("."))
}
