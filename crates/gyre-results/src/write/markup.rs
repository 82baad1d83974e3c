//! Indented XML in which every value is escaped.

use std::fmt::{self, Display, Write as _};
use std::io::{self, BufWriter, Write};

use crate::xml::visible;

pub(super) type Attributes<'a> = &'a [(&'a str, &'a dyn Display)];

pub(super) struct Markup<W: Write> {
    out: BufWriter<W>,
    open: Vec<&'static str>,
    /// The last start tag still lacks its `>`, and will close itself if nothing goes into it.
    in_tag: bool,
    line: String,
}

impl<W: Write> Markup<W> {
    pub fn new(out: W) -> io::Result<Self> {
        let mut out = BufWriter::new(out);
        out.write_all(br#"<?xml version="1.0" encoding="utf-8"?>"#)?;
        Ok(Self { out, open: Vec::new(), in_tag: false, line: String::new() })
    }

    pub fn open(&mut self, name: &'static str, attributes: Attributes) -> io::Result<()> {
        self.begin_line();
        self.line.extend(["<", name]);
        for (key, value) in attributes {
            self.line.extend([" ", key, "=\""]);
            write!(Escaped { line: &mut self.line, in_attribute: true }, "{value}")
                .map_err(io::Error::other)?;
            self.line.push('"');
        }
        self.open.push(name);
        self.in_tag = true;
        self.flush_line()
    }

    pub fn close(&mut self) -> io::Result<()> {
        let name = self.open.pop().unwrap_or_default();
        if std::mem::take(&mut self.in_tag) {
            self.line.push_str("/>");
        } else {
            self.begin_line();
            self.line.extend(["</", name, ">"]);
        }
        self.flush_line()
    }

    /// A whole element with no children.
    pub fn leaf(&mut self, name: &'static str, attributes: Attributes, text: &str) -> io::Result<()> {
        self.open(name, attributes)?;
        if text.is_empty() {
            return self.close();
        }
        self.line.push('>');
        Escaped { line: &mut self.line, in_attribute: false }.write_str(text).map_err(io::Error::other)?;
        self.line.extend(["</", name, ">"]);
        self.open.pop();
        self.in_tag = false;
        self.flush_line()
    }

    /// An element of text, unless there is none.
    pub fn text(&mut self, name: &'static str, text: &str) -> io::Result<()> {
        if text.is_empty() { Ok(()) } else { self.leaf(name, &[], text) }
    }

    /// The `failure` of xUnit and NUnit.
    pub fn failure(&mut self, attributes: Attributes, message: &str, stack: &str) -> io::Result<()> {
        self.open("failure", attributes)?;
        self.leaf("message", &[], message)?;
        self.leaf("stack-trace", &[], stack)?;
        self.close()
    }

    /// Closes all that is open.
    pub fn finish(mut self) -> io::Result<W> {
        while !self.open.is_empty() {
            self.close()?;
        }
        self.out.write_all(b"\n")?;
        self.out.flush()?;
        self.out.into_inner().map_err(io::IntoInnerError::into_error)
    }

    fn begin_line(&mut self) {
        self.line.push_str(if self.in_tag { ">\n" } else { "\n" });
        self.line.extend(self.open.iter().map(|_| "  "));
    }

    fn flush_line(&mut self) -> io::Result<()> {
        let written = self.out.write_all(self.line.as_bytes());
        self.line.clear();
        written
    }
}

struct Escaped<'a> {
    line: &'a mut String,
    in_attribute: bool,
}

impl fmt::Write for Escaped<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for c in text.chars() {
            match c {
                '<' => self.line.push_str("&lt;"),
                '>' => self.line.push_str("&gt;"),
                '&' => self.line.push_str("&amp;"),
                '\r' => self.line.push_str("&#13;"),
                '"' if self.in_attribute => self.line.push_str("&quot;"),
                '\n' if self.in_attribute => self.line.push_str("&#10;"),
                '\t' if self.in_attribute => self.line.push_str("&#9;"),
                '\u{fffe}' | '\u{ffff}' => self.line.push(char::REPLACEMENT_CHARACTER),
                _ => self.line.push(visible(c)),
            }
        }
        Ok(())
    }
}
