//! The shapes of `$(...)`, `@(...)` and `%(...)`.

use std::borrow::Cow;
use std::ops::Range;

use crate::names::name_length;

const QUOTES: [char; 3] = ['\'', '"', '`'];

/// The index of the `)` that closes a `(` just before `text`. Parentheses within quotes do not count.
pub(crate) fn closing_parenthesis(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let (mut depth, mut index) = (0, 0);
    while let Some(&byte) = bytes.get(index) {
        match byte {
            b'\'' | b'"' | b'`' => index += 1 + bytes[index + 1..].iter().position(|&b| b == byte)?,
            b'(' => depth += 1,
            b')' if depth == 0 => return Some(index),
            b')' => depth -= 1,
            _ => {}
        }
        index += 1;
    }
    None
}

/// A function's arguments without their quotes. `None` is the word `null`.
pub(crate) fn split_arguments(text: &str) -> Vec<Option<&str>> {
    if text.trim().is_empty() {
        return Vec::new();
    }
    let bytes = text.as_bytes();
    let (mut arguments, mut start, mut index) = (Vec::new(), 0, 0);
    while let Some(&byte) = bytes.get(index) {
        match byte {
            b'$' if bytes.get(index + 1) == Some(&b'(') => {
                index += closing_parenthesis(&text[index + 2..]).map_or(0, |close| close + 2);
            }
            b'\'' | b'"' | b'`' => {
                index += bytes[index + 1..].iter().position(|&b| b == byte).map_or(0, |close| close + 1);
            }
            b',' => {
                arguments.push(&text[start..index]);
                start = index + 1;
            }
            _ => {}
        }
        index += 1;
    }
    arguments.push(&text[start..]);
    arguments.into_iter().map(|argument| unquote(argument.trim())).collect()
}

fn unquote(argument: &str) -> Option<&str> {
    if argument.eq_ignore_ascii_case("null") {
        return None;
    }
    let quote = QUOTES.into_iter().find(|&quote| argument.starts_with(quote) && argument.ends_with(quote));
    Some(quote.map_or(argument, |quote| argument.trim_matches(quote)))
}

/// Steps over tokens, and over the white space before each.
struct Cursor<'t>(&'t str);

impl<'t> Cursor<'t> {
    fn eat(&mut self, token: &str) -> Option<()> {
        self.0 = self.0.trim_start().strip_prefix(token)?;
        Some(())
    }

    fn name(&mut self) -> Option<&'t str> {
        let text = self.0.trim_start();
        let (name, rest) = text.split_at(name_length(text));
        self.0 = rest;
        (!name.is_empty()).then_some(name)
    }

    fn take_until(&mut self, end: usize) -> &'t str {
        let taken = &self.0[..end];
        self.0 = &self.0[end + 1..];
        taken
    }

    fn quoted(&mut self) -> Option<&'t str> {
        self.eat("'")?;
        Some(self.take_until(self.0.find('\'')?))
    }
}

/// `%(Name)` or `%(Type.Name)`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MetadataRef<'t> {
    pub item_type: Option<&'t str>,
    pub name: &'t str,
}

impl<'t> MetadataRef<'t> {
    fn parse(cursor: &mut Cursor<'t>) -> Option<Self> {
        let first = cursor.name()?;
        let reference = match cursor.eat(".") {
            Some(()) => Self { item_type: Some(first), name: cursor.name()? },
            None => Self { item_type: None, name: first },
        };
        cursor.eat(")").map(|()| reference)
    }

    /// Whether it can mean metadata of an item of this type.
    pub fn applies_to(&self, item_type: &str) -> bool {
        self.item_type.is_none_or(|own| own.eq_ignore_ascii_case(item_type))
    }
}

pub(crate) enum Step<'t> {
    Transform(&'t str),
    Call { name: &'t str, arguments: &'t str },
}

/// `@(Type->'transform'->Function(), 'separator')`.
pub(crate) struct ListRef<'t> {
    pub item_type: &'t str,
    pub steps: Vec<Step<'t>>,
    pub separator: Option<&'t str>,
}

impl<'t> ListRef<'t> {
    fn parse(cursor: &mut Cursor<'t>) -> Option<Self> {
        let item_type = cursor.name()?;
        let mut steps = Vec::new();
        while cursor.eat("->").is_some() {
            steps.push(match cursor.name() {
                Some(name) => {
                    cursor.eat("(")?;
                    Step::Call { name, arguments: cursor.take_until(closing_parenthesis(cursor.0)?) }
                }
                None => Step::Transform(cursor.quoted()?),
            });
        }
        let separator = if cursor.eat(",").is_some() { Some(cursor.quoted()?) } else { None };
        cursor.eat(")").map(|()| Self { item_type, steps, separator })
    }
}

/// Each well-formed reference that begins with `opening`. Anything else is plain text.
fn references<'t, T>(
    text: &'t str,
    opening: char,
    parse: fn(&mut Cursor<'t>) -> Option<T>,
) -> impl Iterator<Item = (Range<usize>, T)> {
    let mut from = 0;
    std::iter::from_fn(move || {
        loop {
            let start = from + text[from..].find(opening)?;
            from = start + 1;
            let Some(mut cursor) = text[from..].strip_prefix('(').map(Cursor) else { continue };
            if let Some(reference) = parse(&mut cursor) {
                from = text.len() - cursor.0.len();
                return Some((start..from, reference));
            }
        }
    })
}

pub(crate) fn list_refs(text: &str) -> impl Iterator<Item = (Range<usize>, ListRef<'_>)> {
    references(text, '@', ListRef::parse)
}

/// The metadata references of `text`, except those in the steps of an item list, which belong to it.
pub(crate) fn metadata_refs(text: &str) -> impl Iterator<Item = (Range<usize>, MetadataRef<'_>)> {
    let steps = list_refs(text)
        .map(|(range, list)| range.start..range.end - list.separator.map_or(0, |s| s.len() + 2));
    let mut steps = steps.peekable();
    references(text, '%', MetadataRef::parse).filter(move |(range, _)| {
        while steps.next_if(|steps| steps.end <= range.start).is_some() {}
        steps.peek().is_none_or(|steps| !steps.contains(&range.start))
    })
}

/// Replaces each metadata reference for which `value` has an answer.
pub(crate) fn replace_metadata<'t, 'v>(
    text: &'t str,
    value: impl Fn(MetadataRef) -> Option<Cow<'v, str>>,
) -> Cow<'t, str> {
    let (mut replaced, mut end) = (String::new(), 0);
    for (range, reference) in metadata_refs(text) {
        if let Some(value) = value(reference) {
            replaced.push_str(&text[end..range.start]);
            replaced.push_str(&value);
            end = range.end;
        }
    }
    if end == 0 { text.into() } else { (replaced + &text[end..]).into() }
}
