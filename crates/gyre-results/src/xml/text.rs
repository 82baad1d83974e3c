//! Text as the file spells it, and as it reads. Most is never wanted, so decoding waits until it is.

use std::borrow::Cow;
use std::ops::Range;

/// How much of one attribute or element is kept, in bytes as the file spells them.
pub const MAX_TEXT_BYTES: usize = 64 << 10;
const CUT_MARK: &str = " [cut at 64 KiB]";
const LONGEST_REFERENCE: usize = 12;

#[derive(Default)]
pub(crate) struct RawText {
    bytes: Vec<u8>,
    /// The parts of `bytes` that were CDATA.
    literal: Vec<Range<usize>>,
    cut: bool,
}

impl RawText {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.literal.clear();
        self.cut = false;
    }

    pub fn push(&mut self, bytes: &[u8], literal: bool) {
        let start = self.bytes.len();
        let kept = bytes.len().min(MAX_TEXT_BYTES - start);
        self.cut |= kept < bytes.len();
        self.bytes.extend_from_slice(&bytes[..kept]);
        match self.literal.last_mut() {
            _ if !literal || kept == 0 => {}
            // A character may straddle two reads of one section.
            Some(last) if last.end == start => last.end += kept,
            _ => self.literal.push(start..start + kept),
        }
    }

    /// Without the blank lines before it and the space after it, but with its first line's indentation.
    pub fn decode(&self) -> String {
        let mut text = String::with_capacity(self.bytes.len());
        let mut from = 0;
        for part in &self.literal {
            decode_into(&mut text, &self.bytes[from..part.start], true);
            decode_into(&mut text, &self.bytes[part.clone()], false);
            from = part.end;
        }
        decode_into(&mut text, &self.bytes[from..], true);
        text.truncate(text.trim_end().len());
        let blank = text.len() - text.trim_start().len();
        text.drain(..text[..blank].rfind('\n').map_or(0, |at| at + 1));
        if self.cut {
            text.push_str(CUT_MARK);
        }
        text
    }
}

pub(super) fn decode_attribute(bytes: &[u8]) -> Cow<'_, str> {
    // No early exit, so that the compiler can test many bytes at once.
    let plain = !bytes.iter().fold(false, |special, &byte| special | (byte < b' ') | (byte == b'&'));
    match str::from_utf8(bytes) {
        Ok(text) if plain && bytes.len() <= MAX_TEXT_BYTES => Cow::Borrowed(text),
        _ => {
            let kept = bytes.len().min(MAX_TEXT_BYTES);
            let mut text = String::with_capacity(kept);
            decode_into(&mut text, &bytes[..kept], true);
            if kept < bytes.len() {
                text.push_str(CUT_MARK);
            }
            Cow::Owned(text)
        }
    }
}

fn decode_into(text: &mut String, bytes: &[u8], with_references: bool) {
    let source = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed);
    let mut rest = &*source;
    while let Some(at) = rest.bytes().position(|byte| byte < b' ' || byte == b'&') {
        text.push_str(&rest[..at]);
        let special = rest.as_bytes()[at];
        rest = &rest[at + 1..];
        let mut c = char::from(special);
        if c == '&'
            && with_references
            && let Some(found) = reference(rest)
        {
            (c, rest) = found;
        }
        // Also where .NET spells it `&#xD;`, so that a message reads the same from every system.
        while c == '\n' && text.ends_with('\r') {
            text.pop();
        }
        text.push(visible(c));
    }
    text.push_str(rest);
}

/// The character that the text after an `&` stands for. Entities that a file declares are left as they are.
fn reference(text: &str) -> Option<(char, &str)> {
    let end = text.bytes().take(LONGEST_REFERENCE).position(|byte| byte == b';')?;
    let c = match &text[..end] {
        "lt" => '<',
        "gt" => '>',
        "amp" => '&',
        "quot" => '"',
        "apos" => '\'',
        other => {
            let number = other.strip_prefix('#')?;
            let code = number
                .strip_prefix(['x', 'X'])
                .map_or_else(|| number.parse(), |hex| u32::from_str_radix(hex, 16));
            char::from_u32(code.ok()?).unwrap_or(char::REPLACEMENT_CHARACTER)
        }
    };
    Some((c, &text[end + 1..]))
}

/// Swaps a control character that XML forbids for its picture (`␀`, `␛`), which keeps unlike names apart.
pub(crate) fn visible(c: char) -> char {
    match c {
        '\t' | '\n' | '\r' | ' '.. => c,
        _ => char::from_u32(0x2400 + c as u32).unwrap_or(char::REPLACEMENT_CHARACTER),
    }
}
