//! The four ways in which a rule compares text. All ignore case.

use fancy_regex::{Regex, RegexBuilder};

const MAX_REGEX_STEPS: usize = 1_000_000;
const MAX_COMPILED_BYTES: usize = 4 << 20;

#[derive(Clone, Debug)]
pub(super) enum Matcher {
    Exact(String),
    Contains(String),
    Pattern(Box<Regex>),
}

/// A regex that needs backtracking was stopped before it had an answer.
pub(super) struct TooCostly;

/// A value, lower-cased once for all the rules that look at it.
pub(super) struct Text<'a> {
    original: &'a str,
    folded: String,
}

impl<'a> From<&'a str> for Text<'a> {
    fn from(original: &'a str) -> Self {
        Self { original, folded: fold(original) }
    }
}

/// Letter by letter, because `str::to_lowercase` spells a sigma by its place in the word.
fn fold(text: &str) -> String {
    text.chars().flat_map(char::to_lowercase).collect()
}

impl Matcher {
    pub fn exact(text: &str) -> Self {
        Self::Exact(fold(text))
    }

    pub fn contains(text: &str) -> Self {
        Self::Contains(fold(text))
    }

    pub fn wildcard(pattern: &str) -> Result<Self, fancy_regex::Error> {
        let between_stars =
            |part: &str| part.split('?').map(fancy_regex::escape).collect::<Vec<_>>().join(".");
        let body = pattern.split('*').map(between_stars).collect::<Vec<_>>().join(".*");
        Self::regex(&format!(r"(?s)\A{body}\z"))
    }

    pub fn regex(pattern: &str) -> Result<Self, fancy_regex::Error> {
        RegexBuilder::new(pattern)
            .case_insensitive(true)
            .backtrack_limit(MAX_REGEX_STEPS)
            .delegate_size_limit(MAX_COMPILED_BYTES)
            .build()
            .map(|regex| Self::Pattern(Box::new(regex)))
    }

    pub fn matches_any(&self, values: &[Text]) -> Result<bool, TooCostly> {
        for value in values {
            let matches = match self {
                Self::Exact(text) => value.folded == *text,
                Self::Contains(text) => value.folded.contains(text),
                Self::Pattern(regex) => regex.is_match(value.original).map_err(|_| TooCostly)?,
            };
            if matches {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
