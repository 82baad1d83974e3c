//! Keeps an Azure Pipelines token out of logs.
//!
//! Microsoft's sender ends each script with `reporter/run.py URL PROJECT RUN TOKEN`, and turns on tracing.
//! The script comes inside a payload, so the token is known only by its place in that line.

use std::borrow::Cow;

const SCRIPT: &[u8] = b"run.py http";
const FOLDERS: [&[u8]; 2] = [b"reporter/", b"reporter\\"];
const MARKER_BYTES: usize = FOLDERS[0].len() + SCRIPT.len();
const WORDS_BEFORE_TOKEN: u8 = 3;

/// Takes output in pieces of any size, and holds none of it back.
#[derive(Debug, Default)]
pub(crate) struct TokenMask {
    /// The last bytes seen, in which a marker may have begun.
    recent: Vec<u8>,
    /// In the rest of a marked line: the words that are still to be shown.
    words_left: Option<u8>,
}

impl TokenMask {
    pub fn apply<'a>(&mut self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let seam = [&self.recent, &bytes[..bytes.len().min(MARKER_BYTES)]].concat();
        let is_marked = |text| memchr::memmem::find(text, SCRIPT).is_some();
        if self.words_left.is_none() && !is_marked(&seam) && !is_marked(bytes) {
            self.remember(bytes);
            return Cow::Borrowed(bytes);
        }
        let mut shown = Vec::with_capacity(bytes.len());
        for &byte in bytes {
            let ends_word = byte == b' ' && self.recent.last() != Some(&b' ');
            self.remember(&[byte]);
            if self.words_left != Some(0) || matches!(byte, b'\r' | b'\n') {
                shown.push(byte);
            }
            self.words_left = match self.words_left {
                _ if byte == b'\n' => None,
                Some(left @ 1..) if ends_word => {
                    shown.extend(if left == 1 { &b"***"[..] } else { b"" });
                    Some(left - 1)
                }
                None if self.is_after_marker() => Some(WORDS_BEFORE_TOKEN),
                same => same,
            };
        }
        Cow::Owned(shown)
    }

    fn remember(&mut self, bytes: &[u8]) {
        self.recent.extend(&bytes[bytes.len().saturating_sub(MARKER_BYTES)..]);
        self.recent.drain(..self.recent.len().saturating_sub(MARKER_BYTES));
    }

    fn is_after_marker(&self) -> bool {
        self.recent.strip_suffix(SCRIPT).is_some_and(|folder| FOLDERS.contains(&folder))
    }
}

pub(crate) fn masked(text: &str) -> String {
    String::from_utf8_lossy(&TokenMask::default().apply(text.as_bytes())).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_token_is_hidden_wherever_the_output_is_cut() {
        let log = "+ python /p/reporter/run.py https://ci/ app 7 secret\nrun.py http://a b c d\n\
                   C:\\>py C:\\p\\reporter\\run.py https://ci/  app 7 secret || exit /b\r\nend";
        let expected = "+ python /p/reporter/run.py https://ci/ app 7 ***\nrun.py http://a b c d\n\
                        C:\\>py C:\\p\\reporter\\run.py https://ci/  app 7 ***\r\nend";
        for size in 1..=log.len() {
            let mut mask = TokenMask::default();
            let shown: Vec<u8> =
                log.as_bytes().chunks(size).flat_map(|part| mask.apply(part).to_vec()).collect();
            assert_eq!(String::from_utf8(shown).unwrap(), expected, "in pieces of {size}");
        }
    }
}
