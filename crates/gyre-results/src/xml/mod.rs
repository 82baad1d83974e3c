//! A pull reader for the XML that test runners really write.
//!
//! A general parser will not do: it must accept forbidden characters and a stray `&`, pass over gigabytes of
//! output without holding it, and tell a cut file from a broken one. Structure is checked strictly.

mod tag;
mod text;
mod window;

use std::borrow::Cow;
use std::io::Read;

use memchr::{memchr, memmem};

use crate::{Defect, DefectKind};
use tag::{Tag, TagError};
pub use text::MAX_TEXT_BYTES;
pub(crate) use text::{RawText, visible};
use window::Window;

const MAX_DEPTH: usize = 256;
const MAX_NAME_BYTES: usize = 1024;
const MAX_TAG_MEBIBYTES: usize = 64;
const CDATA: &[u8] = b"<![CDATA[";

/// Boxed, which keeps the results of the hot functions in registers.
pub(crate) type Step<T = ()> = Result<T, Box<Defect>>;

/// After [`Self::child`] enters an element, its name and attributes can be had until the reader moves on.
/// The element must then be read to its end, by `child`, `text` or `skip`.
pub(crate) struct Xml<'r> {
    window: Window<'r>,
    tag: Tag,
    tag_start: usize,
    /// The names of the open elements, end to end, and where each begins.
    open_names: Vec<u8>,
    open_starts: Vec<usize>,
    /// Whether anything but white space was met outside all elements.
    pub saw_stray_text: bool,
}

impl<'r> Xml<'r> {
    pub fn new(input: impl Read + 'r) -> Self {
        Self {
            window: Window::new(input),
            tag: Tag::default(),
            tag_start: 0,
            open_names: Vec::new(),
            open_starts: Vec::new(),
            saw_stray_text: false,
        }
    }

    /// Enters the next child of the current element, or else leaves the element and returns false.
    pub fn child(&mut self) -> Step<bool> {
        self.next_tag(None)
    }

    pub fn skip(&mut self) -> Step {
        self.finish_element(None)
    }

    /// Adds all the text within the current element to `text`, on a line of its own.
    pub fn raw_text(&mut self, text: &mut RawText) -> Step {
        text.push(b"\n", false);
        self.finish_element(Some(text))
    }

    pub fn text(&mut self) -> Step<String> {
        let mut text = RawText::default();
        self.finish_element(Some(&mut text))?;
        Ok(text.decode())
    }

    /// [`Self::child`], keeping the text on the way.
    pub fn child_after(&mut self, text: &mut RawText) -> Step<bool> {
        self.next_tag(Some(text))
    }

    /// Without a namespace prefix.
    pub fn name(&self) -> &[u8] {
        &self.tag_bytes()[self.tag.local_start..self.tag.name_end]
    }

    #[inline]
    pub fn raw_attribute(&self, name: &str) -> Option<&[u8]> {
        let bytes = self.tag_bytes();
        let is_named =
            |key: &std::ops::Range<usize>| key.len() == name.len() && &bytes[key.clone()] == name.as_bytes();
        self.tag.attributes.iter().find(|(key, _)| is_named(key)).map(|(_, value)| &bytes[value.clone()])
    }

    #[inline]
    pub fn optional(&self, name: &str) -> Option<Cow<'_, str>> {
        self.raw_attribute(name).map(text::decode_attribute)
    }

    /// Empty if absent.
    #[inline]
    pub fn attribute(&self, name: &str) -> Cow<'_, str> {
        self.optional(name).unwrap_or_default()
    }

    pub fn input_failure(&self) -> Option<&std::io::Error> {
        self.window.failure.as_ref()
    }

    fn tag_bytes(&self) -> &[u8] {
        &self.window.buffer()[self.tag_start..]
    }

    fn finish_element(&mut self, mut text: Option<&mut RawText>) -> Step {
        let mut depth = 1;
        while depth > 0 {
            depth += if self.next_tag(text.as_deref_mut())? { 1 } else { -1 };
        }
        Ok(())
    }

    /// True at a start tag; false at an end tag, or at the end of a complete file.
    fn next_tag(&mut self, mut text: Option<&mut RawText>) -> Step<bool> {
        if std::mem::take(&mut self.tag.closes_itself) {
            return Ok(false);
        }
        loop {
            if !self.pass_text(text.as_deref_mut()) {
                return if self.open_starts.is_empty() { Ok(false) } else { Err(self.cut_short()) };
            }
            if self.window.rest().len() < CDATA.len() {
                self.window.refill();
            }
            let rest = self.window.rest();
            match rest.get(1) {
                Some(b'a'..=b'z' | b'A'..=b'Z' | b'_' | 0x80..) => return self.start_tag().map(|()| true),
                Some(b'/') => return self.end_tag().map(|()| false),
                Some(b'!') if rest.starts_with(CDATA) => {
                    self.pass_section(CDATA.len(), b"]]>", text.as_deref_mut())?
                }
                Some(b'!') if rest.starts_with(b"<!--") => self.pass_section(4, b"-->", None)?,
                // Each declaration within a DOCTYPE is passed in its turn, and none is acted on.
                Some(b'!') => self.pass_section(2, b">", None)?,
                Some(b'?') => self.pass_section(2, b"?>", None)?,
                Some(_) => self.consume(1, text.as_deref_mut(), false),
                None => return Err(self.cut_short()),
            }
        }
    }

    fn consume(&mut self, length: usize, text: Option<&mut RawText>, literal: bool) {
        if let Some(text) = text {
            text.push(&self.window.rest()[..length], literal);
        }
        self.window.start += length;
    }

    /// Moves to the next `<`, if there is one.
    fn pass_text(&mut self, mut text: Option<&mut RawText>) -> bool {
        loop {
            let rest = self.window.rest();
            let found = memchr(b'<', rest);
            let length = found.unwrap_or(rest.len());
            if self.open_starts.is_empty() {
                let stray = rest[..length].strip_prefix("\u{feff}".as_bytes()).unwrap_or(&rest[..length]);
                self.saw_stray_text |= !stray.trim_ascii().is_empty();
            }
            self.consume(length, text.as_deref_mut(), false);
            if found.is_some() || !self.window.refill() {
                return found.is_some();
            }
        }
    }

    fn pass_section(&mut self, opener_length: usize, closer: &[u8], mut text: Option<&mut RawText>) -> Step {
        self.window.start += opener_length;
        loop {
            let rest = self.window.rest();
            if let Some(length) = memmem::find(rest, closer) {
                self.consume(length, text, true);
                self.window.start += closer.len();
                return Ok(());
            }
            self.consume(rest.len().saturating_sub(closer.len()), text.as_deref_mut(), true);
            self.need_more()?;
        }
    }

    fn start_tag(&mut self) -> Step {
        let length = loop {
            match self.tag.parse(self.window.rest()) {
                Ok(length) if self.tag.name_end <= MAX_NAME_BYTES => break length,
                Err(TagError::NeedsMore) => self.need_more()?,
                _ => return Err(self.malformed("a tag is broken")),
            }
        };
        if !self.tag.closes_itself {
            if self.open_starts.len() == MAX_DEPTH {
                return Err(self.malformed(&format!("elements nest more than {MAX_DEPTH} deep")));
            }
            self.open_starts.push(self.open_names.len());
            self.open_names.extend_from_slice(&self.window.rest()[1..self.tag.name_end]);
        }
        self.tag_start = self.window.start;
        self.window.start += length;
        Ok(())
    }

    fn end_tag(&mut self) -> Step {
        let end = loop {
            match memchr(b'>', self.window.rest()) {
                Some(end) => break end,
                None => self.need_more()?,
            }
        };
        match self.innermost() {
            Some(name) if name == self.window.rest()[2..end].trim_ascii_end() => {}
            Some(name) => return Err(self.malformed(&format!("<{}> is not closed", name.escape_ascii()))),
            None => return Err(self.malformed("an end tag closes nothing")),
        }
        self.open_names.truncate(self.open_starts.pop().unwrap_or(0));
        self.window.start += end + 1;
        Ok(())
    }

    fn innermost(&self) -> Option<&[u8]> {
        self.open_starts.last().map(|&start| &self.open_names[start..])
    }

    fn need_more(&mut self) -> Step {
        if self.window.rest().len() >= MAX_TAG_MEBIBYTES << 20 {
            return Err(self.malformed(&format!("a tag is longer than {MAX_TAG_MEBIBYTES} MiB")));
        }
        if self.window.refill() { Ok(()) } else { Err(self.cut_short()) }
    }

    #[cold]
    fn cut_short(&mut self) -> Box<Defect> {
        self.window.start += self.window.rest().len();
        let inside = self.innermost().map_or("a tag".to_owned(), |name| format!("<{}>", name.escape_ascii()));
        self.defect(DefectKind::CutShort, format!("cut short inside {inside}"))
    }

    #[cold]
    fn malformed(&self, why: &str) -> Box<Defect> {
        self.defect(DefectKind::Malformed, format!("unreadable as XML: {why}"))
    }

    fn defect(&self, kind: DefectKind, cause: String) -> Box<Defect> {
        Box::new(Defect { kind, cause, position: Some(self.window.position()) })
    }
}
