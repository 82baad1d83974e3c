//! Reads a project file into a compact tree of elements.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use crate::error::{At, Error, Location, Result, bail};
use crate::escape::mark_typed_pairs;

const MAX_DEPTH: usize = 128;

/// Cheap to clone.
#[derive(Clone, Debug)]
pub(crate) struct Element {
    pub name: Arc<str>,
    pub attributes: Arc<[(Arc<str>, Arc<str>)]>,
    pub children: Arc<[Element]>,
    pub text: Arc<str>,
    pub location: Location,
}

impl Element {
    pub fn attribute(&self, name: &str) -> Option<&Arc<str>> {
        self.attributes.iter().find(|(key, _)| &**key == name).map(|(_, value)| value)
    }

    /// The attribute's value, or nothing.
    pub fn get(&self, name: &str) -> &str {
        self.attribute(name).map_or("", |value| value)
    }

    pub fn condition(&self) -> &str {
        self.get("Condition")
    }

    pub fn is(&self, name: &str) -> bool {
        &*self.name == name
    }
}

pub(crate) fn parse(source: &str, file: &Path) -> Result<Element> {
    let unix_lines = source.contains('\r').then(|| source.replace("\r\n", "\n"));
    let mut parser = Parser {
        source: unix_lines.as_deref().unwrap_or(source),
        offset: 0,
        location: Location::start_of(file),
        open: Vec::new(),
        latest: HashMap::new(),
    };
    parser.document().at(&parser.location)
}

struct Open {
    element: Element,
    children: Vec<Element>,
    text: String,
    /// Where in `text` the run of characters since the last comment or CDATA section began.
    run_start: usize,
    content_start: usize,
}

impl Open {
    /// A run that is all white space is layout, not content.
    fn end_run(&mut self) {
        if self.text[self.run_start..].trim_ascii().is_empty() {
            self.text.truncate(self.run_start);
        }
        self.run_start = self.text.len();
    }
}

struct Parser<'s> {
    source: &'s str,
    offset: usize,
    location: Location,
    open: Vec<Open>,
    /// Each name with its latest value. Generated projects repeat both, and so share them.
    latest: HashMap<Arc<str>, Arc<str>>,
}

fn malformed(error: impl std::fmt::Display) -> Error {
    Error::new(format!("this is not well-formed XML: {error}"))
}

impl Parser<'_> {
    fn document(&mut self) -> Result<Element> {
        let mut reader = Reader::from_str(self.source);
        reader.config_mut().expand_empty_elements = true;
        let mut root = None;
        loop {
            self.advance_to(reader.buffer_position() as usize);
            let event = reader.read_event().map_err(|error| {
                self.advance_to(reader.error_position() as usize);
                malformed(error)
            })?;
            match (event, self.open.last_mut()) {
                (Event::Start(_), None) if root.is_some() => return Err(malformed("a second root element")),
                (Event::Start(tag), _) => self.start(&tag, reader.buffer_position() as usize)?,
                (Event::End(_), _) => root = self.end(),
                (Event::Text(text), Some(open)) => open.text.push_str(&text),
                (Event::GeneralRef(name), Some(open)) => {
                    let reference = format!("&{};", &*name);
                    open.text.push_str(&quick_xml::escape::unescape(&reference).map_err(malformed)?);
                }
                (Event::CData(text), Some(open)) => {
                    open.end_run();
                    open.text.push_str(&text);
                    open.run_start = open.text.len();
                }
                (Event::Comment(_), Some(open)) => open.end_run(),
                (Event::Text(text), None) if text.trim().is_empty() => {}
                (Event::Text(_) | Event::GeneralRef(_) | Event::CData(_), None) => {
                    return Err(malformed("text outside the <Project> element"));
                }
                (Event::DocType(_), _) => bail!("a project cannot have a DOCTYPE"),
                (Event::Eof, Some(open)) => {
                    let Element { name, location, .. } = &open.element;
                    return Err(malformed(format!("<{name}> is never closed")).at(location));
                }
                (Event::Eof, None) => return root.ok_or_else(|| Error::new("the file has no <Project>")),
                _ => {}
            }
        }
    }

    fn advance_to(&mut self, offset: usize) {
        for &byte in self.source.as_bytes().get(self.offset..offset).unwrap_or_default() {
            if byte == b'\n' {
                self.location.line += 1;
                self.location.column = 1;
            } else if byte & 0xC0 != 0x80 {
                self.location.column += 1;
            }
        }
        self.offset = self.offset.max(offset);
    }

    fn share(&mut self, name: &str, value: &str) -> (Arc<str>, Arc<str>) {
        let value = mark_typed_pairs(value);
        let (name, latest) = match self.latest.get_key_value(name) {
            Some((name, latest)) => (name.clone(), latest.clone()),
            None => (name.into(), Arc::default()),
        };
        if value.is_empty() && !latest.is_empty() {
            return (name, Arc::default());
        }
        let value = if *latest == *value { latest } else { value.into() };
        self.latest.insert(name.clone(), value.clone());
        (name, value)
    }

    fn start(&mut self, tag: &BytesStart, content_start: usize) -> Result<()> {
        if self.open.len() == MAX_DEPTH {
            bail!("elements are nested more than {MAX_DEPTH} deep");
        }
        let mut attributes = Vec::new();
        for attribute in tag.attributes() {
            let attribute = attribute.map_err(malformed)?;
            let value = quick_xml::escape::unescape(&attribute.value).map_err(malformed)?;
            if attribute.key.0.split(':').next() != Some("xmlns") {
                attributes.push(self.share(attribute.key.0, &value));
            }
        }
        let (name, text) = self.share(tag.name().0, "");
        let location = self.location.clone();
        let element =
            Element { name, attributes: shared(attributes), children: Arc::default(), text, location };
        self.open.push(Open {
            element,
            children: Vec::new(),
            text: String::new(),
            run_start: 0,
            content_start,
        });
        Ok(())
    }

    /// Closes the innermost element, and returns it if it is the root.
    fn end(&mut self) -> Option<Element> {
        let mut open = self.open.pop()?;
        open.end_run();
        let ancestor = |up: usize| self.open.iter().rev().nth(up).map(|open| &*open.element.name);
        let is_value = ancestor(0) == Some("PropertyGroup")
            || matches!(ancestor(1), Some("ItemGroup" | "ItemDefinitionGroup"));
        let mut element = open.element;
        if is_value && !open.children.is_empty() {
            element.text = self.source[open.content_start..self.offset].trim().into();
        } else {
            element.text = self.share(&element.name, &open.text).1;
            element.children = shared(open.children);
        }
        match self.open.last_mut() {
            Some(parent) => parent.children.push(element),
            None => return Some(element),
        }
        None
    }
}

/// Allocates nothing for an empty list.
fn shared<T>(list: Vec<T>) -> Arc<[T]> {
    if list.is_empty() { Arc::default() } else { list.into() }
}
