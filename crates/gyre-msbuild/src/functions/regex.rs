//! `System.Text.RegularExpressions.Regex`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use fancy_regex::{Captures, Regex, RegexBuilder};

use super::{Outcome, Value, has_option};
use crate::error::{Error, Result, quoted};
use crate::expand::check_length;

const CACHED_PATTERNS: usize = 64;

#[derive(Clone, Debug)]
struct Group {
    name: String,
    /// Its position and text, if it took part.
    capture: Option<(usize, String)>,
}

/// A match, or one group of it: the first entry is the whole. A failed match has none.
#[derive(Clone, Debug, Default)]
pub(crate) struct Match(Vec<Group>);

impl Match {
    fn new(regex: &Regex, captures: &Captures<str>) -> Self {
        let group = |(index, name): (usize, Option<&str>)| Group {
            name: name.unwrap_or_default().to_owned(),
            capture: captures.get(index).map(|found| (found.start(), found.as_str().to_owned())),
        };
        let mut groups: Vec<_> = regex.capture_names().enumerate().map(group).collect();
        // .NET numbers named groups after all the others.
        groups.sort_by_key(|group| !group.name.is_empty());
        Self(groups)
    }

    fn capture(&self) -> Option<&(usize, String)> {
        self.0.first()?.capture.as_ref()
    }

    pub fn value(&self) -> &str {
        self.capture().map_or("", |(_, text)| text)
    }

    fn group(&self, key: &str) -> Option<Self> {
        let group = match key.parse::<usize>() {
            Ok(number) => self.0.get(number),
            Err(_) => self.0.iter().find(|group| !key.is_empty() && group.name == key),
        };
        group.map(|group| Self(vec![group.clone()]))
    }

    pub(super) fn member(&self, name: &str, args: &[&str]) -> Option<Value> {
        Some(match (name, args) {
            ("value", []) => self.value().into(),
            ("success", []) => self.capture().is_some().into(),
            ("index", []) => Value::count(self.capture().map_or(0, |(start, _)| *start)),
            ("length", []) => Value::count(self.value().encode_utf16().count()),
            ("groups", []) => Value::Groups(self.clone()),
            ("result", [template]) => self.substitute(template).into(),
            _ => return None,
        })
    }

    pub(super) fn groups_member(&self, name: &str, args: &[&str]) -> Option<Value> {
        match (name, args) {
            ("item", [key]) => Some(Value::Match(self.group(key).unwrap_or_default())),
            ("count", []) => Some(Value::count(self.0.len().max(1))),
            _ => None,
        }
    }

    /// Fills in `$1`, `${name}`, `$&` and `$$`. A `$` that names no group stays.
    fn substitute(&self, template: &str) -> String {
        let (mut text, mut rest) = (String::new(), template);
        while let Some((before, after)) = rest.split_once('$') {
            let digits = after.bytes().take_while(u8::is_ascii_digit).count();
            let braced = after.strip_prefix('{').and_then(|inside| inside.split_once('}'));
            let (key, following) =
                braced.or(after.strip_prefix('&').map(|rest| ("0", rest))).unwrap_or(after.split_at(digits));
            let group = self.group(key);
            text.extend([before, group.as_ref().map_or("$", Self::value)]);
            rest = if group.is_some() { following } else { after.strip_prefix('$').unwrap_or(after) };
        }
        text + rest
    }
}

/// Rewrites what .NET reads differently: `$` before a final newline, and what is literal in a class.
fn translate(pattern: &str, is_multiline: bool) -> String {
    let (mut translated, mut letters) = (String::new(), pattern.chars().peekable());
    let mut in_class = false;
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => match letters.next() {
                Some(angle @ ('<' | '>')) => translated.push(angle),
                next => translated.extend([letter].into_iter().chain(next)),
            },
            '[' | '&' | '~' if in_class => translated.extend(['\\', letter]),
            '[' => {
                in_class = true;
                translated.push(letter);
                translated.extend(letters.next_if_eq(&'^'));
                translated.extend(letters.next_if_eq(&']'));
            }
            '$' if !in_class && !is_multiline => translated.push_str(r"(?=\n?\z)"),
            _ => {
                in_class &= letter != ']';
                translated.push(letter);
            }
        }
    }
    translated
}

fn compile(pattern: &str, options: &[&str]) -> Result<Rc<Regex>> {
    thread_local! {
        /// A pattern in item metadata is used once for each item.
        static CACHE: RefCell<HashMap<(String, String), Rc<Regex>>> = RefCell::default();
    }
    let key = (pattern.to_owned(), options.concat());
    if let Some(regex) = CACHE.with_borrow(|cache| cache.get(&key).cloned()) {
        return Ok(regex);
    }
    let option =
        |name, bit: u32| has_option(&key.1, name) || key.1.parse::<u32>().is_ok_and(|bits| bits & bit != 0);
    let regex = RegexBuilder::new(&translate(pattern, option("Multiline", 2) || pattern.contains("(?m")))
        .case_insensitive(option("IgnoreCase", 1))
        .multi_line(option("Multiline", 2))
        .dot_matches_new_line(option("Singleline", 16))
        .ignore_whitespace(option("IgnorePatternWhitespace", 32))
        .build()
        .map(Rc::new)
        .map_err(|error| {
            Error::unsupported(format!("cannot use the pattern {}: {error}", quoted(pattern)))
        })?;
    CACHE.with_borrow_mut(|cache| {
        if cache.len() == CACHED_PATTERNS {
            cache.clear();
        }
        cache.insert(key, regex.clone())
    });
    Ok(regex)
}

fn matches(text: &str, pattern: &str, options: &[&str], limit: usize) -> Result<Vec<Match>> {
    let regex = compile(pattern, options)?;
    let all = regex
        .captures_iter(text)
        .take(limit)
        .map(|captures| captures.map(|found| Match::new(&regex, &found)));
    all.collect::<Result<_, _>>()
        .map_err(|error| Error::new(format!("the pattern {} failed: {error}", quoted(pattern))))
}

/// Each match with the text before it, and the text after the last.
fn pieces(text: &str, matches: Vec<Match>) -> (Vec<(&str, Match)>, &str) {
    let mut end = 0;
    let with_gap = |found: Match| {
        let start = found.capture().map_or(end, |(start, _)| *start);
        let gap = &text[end..start];
        end = start + found.value().len();
        (gap, found)
    };
    (matches.into_iter().map(with_gap).collect(), &text[end..])
}

pub(super) fn of_type(name: &str, args: &[&str]) -> Outcome {
    Ok(Some(match (name, args) {
        ("escape", [text]) => {
            let escaped = |c: char| "\\*+?|{[()^$.# ".contains(c).then_some('\\').into_iter().chain([c]);
            text.chars().flat_map(escaped).collect::<String>().into()
        }
        ("ismatch", [text, pattern, options @ ..]) => {
            (!matches(text, pattern, options, 1)?.is_empty()).into()
        }
        ("match", [text, pattern, options @ ..]) => {
            Value::Match(matches(text, pattern, options, 1)?.pop().unwrap_or_default())
        }
        ("matches", [text, pattern, options @ ..]) => {
            Value::list(matches(text, pattern, options, usize::MAX)?.into_iter().map(Value::Match))
        }
        ("count", [text, pattern, options @ ..]) => {
            Value::count(matches(text, pattern, options, usize::MAX)?.len())
        }
        ("replace", [text, pattern, template, options @ ..]) => {
            let (pieces, tail) = pieces(text, matches(text, pattern, options, usize::MAX)?);
            let mut replaced = String::new();
            for (gap, found) in pieces {
                replaced.extend([gap, &found.substitute(template)]);
                check_length(replaced.len())?;
            }
            (replaced + tail).into()
        }
        ("split", [text, pattern, options @ ..]) => {
            let (pieces, tail) = pieces(text, matches(text, pattern, options, usize::MAX)?);
            let with_groups = |(gap, found): (&str, Match)| {
                let groups = found.0.into_iter().skip(1).filter_map(|group| Some(group.capture?.1));
                [gap.to_owned()].into_iter().chain(groups)
            };
            Value::list(pieces.into_iter().flat_map(with_groups).chain([tail.to_owned()]))
        }
        _ => return Ok(None),
    }))
}
