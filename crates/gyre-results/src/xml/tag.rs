//! Splits a start tag into its name and attributes, in one pass.

use std::ops::Range;

use memchr::memchr;

/// Ranges count from the tag's `<`.
#[derive(Default)]
pub(super) struct Tag {
    pub name_end: usize,
    /// Where the name begins, after any namespace prefix.
    pub local_start: usize,
    pub attributes: Vec<(Range<usize>, Range<usize>)>,
    pub closes_itself: bool,
}

pub(super) enum TagError {
    NeedsMore,
    Broken,
}

const MAX_ATTRIBUTES: usize = 1000;

const ENDS_NAME: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < table.len() {
        table[byte] = matches!(byte as u8, 0..=b' ' | b'=' | b'/' | b'>' | b'<' | b'"' | b'\'' | b':');
        byte += 1;
    }
    table
};

impl Tag {
    /// Returns the tag's length.
    pub fn parse(&mut self, bytes: &[u8]) -> Result<usize, TagError> {
        (self.local_start, self.name_end) = name(bytes, 1)?;
        self.attributes.clear();
        let mut at = self.name_end;
        loop {
            at = skip_space(bytes, at)?;
            match bytes[at..] {
                [b'>', ..] | [b'/', b'>', ..] => {
                    self.closes_itself = bytes[at] == b'/';
                    return Ok(at + 1 + usize::from(self.closes_itself));
                }
                [b'/'] => return Err(TagError::NeedsMore),
                _ if self.attributes.len() == MAX_ATTRIBUTES => return Err(TagError::Broken),
                _ => {}
            }
            let key = at..name(bytes, at)?.1;
            let equals = skip_space(bytes, key.end)?;
            if bytes[equals] != b'=' {
                return Err(TagError::Broken);
            }
            let quote = skip_space(bytes, equals + 1)?;
            if !matches!(bytes[quote], b'"' | b'\'') {
                return Err(TagError::Broken);
            }
            let end = quote + 1 + memchr(bytes[quote], &bytes[quote + 1..]).ok_or(TagError::NeedsMore)?;
            self.attributes.push((key, quote + 1..end));
            at = end + 1;
        }
    }
}

/// Where the local part of the name at `start` begins and ends.
fn name(bytes: &[u8], mut start: usize) -> Result<(usize, usize), TagError> {
    loop {
        let length = bytes[start..].iter().position(|&byte| ENDS_NAME[usize::from(byte)]);
        let end = start + length.ok_or(TagError::NeedsMore)?;
        if bytes[end] != b':' {
            return Ok((start, end));
        }
        start = end + 1;
    }
}

fn skip_space(bytes: &[u8], at: usize) -> Result<usize, TagError> {
    bytes[at..].iter().position(|&byte| byte > b' ').map(|length| at + length).ok_or(TagError::NeedsMore)
}
