//! A sliding window over the input, as UTF-8, that knows its line.

use std::io::{self, Cursor, Read};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use memchr::{memchr_iter, memmem, memrchr};

const INITIAL_BYTES: usize = 64 << 10;
const DECLARATION_BYTES: u64 = 256;

pub(super) struct Window<'r> {
    input: Box<dyn Read + 'r>,
    buffer: Vec<u8>,
    /// `buffer[start..end]` is yet to be consumed.
    pub start: usize,
    end: usize,
    /// The line and column of `buffer[0]`.
    origin: (u64, u64),
    finished: bool,
    /// An error ends the input, so that what was read before it is still used.
    pub failure: Option<io::Error>,
}

impl<'r> Window<'r> {
    pub fn new(mut input: impl Read + 'r) -> Self {
        let mut head = Vec::new();
        let failure = input.by_ref().take(DECLARATION_BYTES).read_to_end(&mut head).err();
        let encoding = encoding_of(&head);
        let whole = Cursor::new(head).chain(input);
        let input: Box<dyn Read> = if encoding == UTF_8 {
            Box::new(whole)
        } else {
            Box::new(DecodeReaderBytesBuilder::new().encoding(Some(encoding)).build(whole))
        };
        Self {
            input,
            buffer: vec![0; INITIAL_BYTES],
            start: 0,
            end: 0,
            origin: (1, 1),
            finished: false,
            failure,
        }
    }

    pub fn rest(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// Consumed bytes stay here until the next [`Self::refill`].
    pub fn buffer(&self) -> &[u8] {
        &self.buffer
    }

    /// Drops what was consumed and reads on, doubling the window if nothing was. False at the end of the input.
    #[cold]
    pub fn refill(&mut self) -> bool {
        if self.finished {
            return false;
        }
        self.origin = self.position();
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        if self.end == self.buffer.len() {
            self.buffer.resize(self.end * 2, 0);
        }
        let before = self.end;
        while self.end < self.buffer.len() && !self.finished {
            match self.input.read(&mut self.buffer[self.end..]) {
                Ok(0) => self.finished = true,
                Ok(count) => self.end += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => (self.failure, self.finished) = (Some(error), true),
            }
        }
        self.end > before
    }

    pub fn position(&self) -> (u64, u64) {
        let consumed = &self.buffer[..self.start];
        let (line, column) = self.origin;
        match memrchr(b'\n', consumed) {
            Some(last) => (line + memchr_iter(b'\n', consumed).count() as u64, (self.start - last) as u64),
            None => (line, column + self.start as u64),
        }
    }
}

/// XML's own rule, except that bytes are believed before a declaration: .NET labels UTF-8 as `utf-16`.
fn encoding_of(head: &[u8]) -> &'static Encoding {
    match (Encoding::for_bom(head), head) {
        (Some((encoding, _)), _) => encoding,
        (_, [b'<', 0, ..]) => UTF_16LE,
        (_, [0, b'<', ..]) => UTF_16BE,
        _ => declared(head).map_or(UTF_8, Encoding::output_encoding),
    }
}

fn declared(head: &[u8]) -> Option<&'static Encoding> {
    let declaration = head.strip_prefix(b"<?xml")?.split(|byte| *byte == b'>').next()?;
    let after = &declaration[memmem::find(declaration, b"encoding")?..];
    Encoding::for_label(after.split(|byte| b"\"'".contains(byte)).nth(1)?)
}
