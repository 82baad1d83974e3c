//! `%XX` escapes, and lists.

use std::borrow::Cow;
use std::fmt::Write;

/// A Unicode noncharacter, which no real text holds.
const MARK: char = '\u{FDD0}';

/// How a `;;` that was typed inside one element appears in escaped text.
///
/// To the language it is two separators like any others. The mark between them lets a host tell it from a
/// `;;` that arose where two values were joined. [`unescape`] drops the mark.
pub const TYPED_PAIR: &str = ";\u{FDD0};";

fn is_special(c: char) -> bool {
    matches!(c, '%' | '*' | '?' | '@' | '$' | '(' | ')' | ';' | '\'')
}

pub fn escape(text: &str) -> Cow<'_, str> {
    if !text.contains(is_special) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_special(c) {
            let _ = write!(escaped, "%{:02x}", c as u32);
        } else {
            escaped.push(c);
        }
    }
    escaped.into()
}

pub fn unescape(escaped: &str) -> Cow<'_, str> {
    let text = unmark(escaped);
    if !text.contains('%') {
        return text;
    }
    let mut pieces = text.split('%');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let digits = piece.get(..2).filter(|digits| digits.bytes().all(|b| b.is_ascii_hexdigit()));
        match digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(code) => {
                plain.push(code.into());
                plain.push_str(&piece[2..]);
            }
            None => {
                plain.push('%');
                plain.push_str(piece);
            }
        }
    }
    plain.into()
}

pub(crate) fn mark_typed_pairs(text: &str) -> Cow<'_, str> {
    if text.contains(";;") { text.replace(";;", TYPED_PAIR).into() } else { text.into() }
}

pub(crate) fn unmark(text: &str) -> Cow<'_, str> {
    if text.contains(MARK) { text.replace(MARK, "").into() } else { text.into() }
}

/// The trimmed, non-empty entries of a list. A `;` inside `@(...)` separates nothing.
pub(crate) fn split_list(text: &str) -> impl Iterator<Item = &str> {
    let (mut in_list, mut in_quotes, mut previous) = (false, false, ' ');
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest?;
        let end = text.find(|c| {
            match c {
                '(' if previous == '@' => in_list = true,
                ')' if !in_quotes => in_list = false,
                '\'' if in_list => in_quotes = !in_quotes,
                _ => {}
            }
            previous = c;
            c == ';' && !in_list
        });
        rest = end.map(|end| &text[end + 1..]);
        Some(&text[..end.unwrap_or(text.len())])
    })
    .map(|entry| entry.trim_matches(|c: char| c.is_whitespace() || c == MARK))
    .filter(|entry| !entry.is_empty())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn escaping_round_trips_and_hides_separators(text in "[a-f0-9%;@$()'*é]{1,20}") {
            let escaped = escape(&text);
            prop_assert_eq!(unescape(&escaped), text.as_str());
            prop_assert_eq!(split_list(&escaped).count(), 1);
        }

        #[test]
        fn marks_change_neither_text_nor_lists(text in "[ab; ]{0,20}") {
            let marked = mark_typed_pairs(&text);
            prop_assert_eq!(unescape(&marked), text.as_str());
            prop_assert!(split_list(&marked).eq(split_list(&text)));
        }
    }
}
