//! Owns the few parts of Hadoop's `Writable` encoding that the shuffle needs.

/// Hadoop's have 8 to 32 bytes.
const MAX_SECRET_BYTES: usize = 1024;

/// A number from here up to 127 is its own single byte. A lower first byte gives a sign and a count of bytes.
const LEAST_INLINE: i8 = -112;

/// The password of a serialized `Token`, which is an identifier, a password, a kind and a service.
pub fn secret_in(mut token: &[u8]) -> Option<&[u8]> {
    let mut next = || take_bytes(&mut token);
    let (_identifier, password, _kind, _service) = (next()?, next()?, next()?, next()?);
    (1..=MAX_SECRET_BYTES).contains(&password.len()).then_some(password)
}

/// The `ShuffleHeader` that comes before one map's part for one reducer.
pub fn part_header(map: &str, stored_bytes: u64, raw_bytes: u64, reducer: u32) -> Vec<u8> {
    let mut header = Vec::new();
    put_number(&mut header, map.len() as u64);
    header.extend(map.as_bytes());
    for number in [stored_bytes, raw_bytes, reducer.into()] {
        put_number(&mut header, number);
    }
    header
}

fn take_bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_number(input)?;
    input.split_off(..usize::try_from(length).ok()?)
}

/// `None` for a negative one too.
fn take_number(input: &mut &[u8]) -> Option<u64> {
    match *input.split_off_first()? as i8 {
        first @ 0.. => Some(first as u64),
        first @ -120..LEAST_INLINE => {
            let bytes = input.split_off(..(LEAST_INLINE - first) as usize)?;
            Some(bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
        }
        _ => None,
    }
}

fn put_number(output: &mut Vec<u8>, number: u64) {
    if number <= i8::MAX as u64 {
        return output.push(number as u8);
    }
    let bytes = &number.to_be_bytes()[number.leading_zeros() as usize / 8..];
    output.push((LEAST_INLINE - bytes.len() as i8) as u8);
    output.extend(bytes);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_written_as_by_hadoop() {
        for (number, bytes) in [
            (0, &[0][..]),
            (127, &[0x7f]),
            (128, &[0x8f, 0x80]),
            (256, &[0x8e, 1, 0]),
            (1 << 32, &[0x8b, 1, 0, 0, 0, 0]),
            (i64::MAX as u64, &[0x88, 0x7f, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff]),
        ] {
            let mut written = Vec::new();
            put_number(&mut written, number);
            assert_eq!(written, bytes, "{number}");
            assert_eq!(take_number(&mut &*bytes), Some(number));
        }
    }

    #[test]
    fn only_a_whole_token_has_a_secret() {
        let token = b"\x02id\x03key\x04kind\x00";
        assert_eq!(secret_in(token), Some(&b"key"[..]));
        for length in 0..token.len() {
            assert_eq!(secret_in(&token[..length]), None, "cut to {length}");
        }
        for (case, token) in [
            ("an empty secret", &b"\x00\x00\x00\x00"[..]),
            ("a negative length", b"\xff\x01k\x00\x00"),
            ("a huge length", b"\x88\xff\xff\xff\xff\xff\xff\xff\xff\x01k\x00\x00"),
        ] {
            assert_eq!(secret_in(token), None, "{case}");
        }
    }
}
