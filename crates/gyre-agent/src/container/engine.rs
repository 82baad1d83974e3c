//! Calls to the Docker Engine API, one connection each. Paths name no API version, since no one version is
//! accepted by both old and new engines, and the fields in use here are the same in all.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, ToSocketAddrs};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use serde_json::Value;
use socket2::{SockAddr, Socket, Type};

/// How long the engine may be silent during an ordinary call.
pub(super) const PATIENCE: Duration = Duration::from_secs(60);
const MAX_HEAD_BYTES: u64 = 64 << 10;
const MAX_BODY_BYTES: u64 = 16 << 20;
const FRAME_BYTES: u32 = 64 << 10;
const FRAMES_AHEAD: usize = 16;

#[derive(Clone, Debug)]
pub(super) struct Engine {
    pub host: String,
    pub patience: Duration,
}

pub(super) struct Reply {
    pub status: u16,
    pub body: BufReader<Socket>,
}

/// A piece of a process's output.
pub(super) enum Frame {
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
}

/// The input and output of a process. Dropping it ends the input.
pub(super) struct Attachment {
    pub input: Socket,
    pub frames: Receiver<Frame>,
}

impl Engine {
    pub fn with_patience(&self, patience: Duration) -> Self {
        Self { host: self.host.clone(), patience }
    }

    /// Makes a call that must succeed, and gives its answer.
    pub fn call(&self, request: &str, body: &Value) -> io::Result<Value> {
        self.answer(self.send(request, "", body)?)
    }

    /// `request` is a method and a path. HTTP/1.0 makes the reply's body end with the connection.
    pub fn send(&self, request: &str, headers: &str, body: &Value) -> io::Result<Reply> {
        self.exchange(&format!("{request} HTTP/1.0\r\n{headers}"), body).map_err(|error| self.trouble(error))
    }

    /// The JSON in a reply, or the engine's own words if it refused.
    pub fn answer(&self, reply: Reply) -> io::Result<Value> {
        let mut bytes = Vec::new();
        reply.body.take(MAX_BODY_BYTES).read_to_end(&mut bytes).map_err(|error| self.trouble(error))?;
        let answer: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        let kind = match reply.status {
            200..300 => return Ok(answer),
            400 => ErrorKind::InvalidInput,
            404 => ErrorKind::NotFound,
            409 => ErrorKind::ResourceBusy,
            _ => ErrorKind::Other,
        };
        let unexplained = || format!("the container engine answered with status {}", reply.status);
        Err(io::Error::new(kind, answer["message"].as_str().map_or_else(unexplained, str::to_owned)))
    }

    /// Makes a call whose connection then carries a process's input and output.
    pub fn connect_to(&self, request: &str, body: &Value) -> io::Result<BufReader<Socket>> {
        let head = format!("{request} HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n");
        let reply = self.exchange(&head, body).map_err(|error| self.trouble(error))?;
        if !matches!(reply.status, 101 | 200) {
            return Err(self
                .answer(reply)
                .err()
                .unwrap_or_else(|| self.trouble(ErrorKind::InvalidData.into())));
        }
        reply.body.get_ref().set_read_timeout(None)?;
        Ok(reply.body)
    }

    pub fn trouble(&self, error: io::Error) -> io::Error {
        let host = &self.host;
        io::Error::other(match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => {
                format!("the container engine at {host} did not answer in {:.0?}", self.patience)
            }
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => {
                format!("no container engine is running at {host}; start Docker, or set DOCKER_HOST")
            }
            ErrorKind::PermissionDenied => {
                format!("this user may not use the container engine at {host}; add it to the socket's group")
            }
            _ => format!("cannot use the container engine at {host}: {error}"),
        })
    }

    fn address(&self) -> io::Result<SockAddr> {
        match self.host.split_once("://") {
            Some(("unix", path)) => SockAddr::unix(path),
            Some(("tcp", _)) if std::env::var_os("DOCKER_TLS_VERIFY").is_some_and(|set| !set.is_empty()) => {
                Err(io::Error::other("TLS is not supported; name the engine's unix:// socket"))
            }
            Some(("tcp", place)) => {
                let address = place.trim_end_matches('/').to_socket_addrs()?.next();
                Ok(address.ok_or(ErrorKind::NotFound)?.into())
            }
            _ => Err(io::Error::other("DOCKER_HOST must begin with unix:// or tcp://")),
        }
    }

    fn exchange(&self, head: &str, body: &Value) -> io::Result<Reply> {
        let address = self.address()?;
        let mut socket = Socket::new(address.domain(), Type::STREAM, None)?;
        socket.connect_timeout(&address, self.patience)?;
        socket.set_read_timeout(Some(self.patience))?;
        socket.set_write_timeout(Some(self.patience))?;
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let length = body.len();
        let request = format!(
            "{head}Host: docker\r\nContent-Type: application/json\r\nContent-Length: {length}\r\n\r\n{body}"
        );
        socket.write_all(request.as_bytes())?;

        let mut body = BufReader::new(socket);
        let mut lines = body.by_ref().take(MAX_HEAD_BYTES).lines();
        let status = lines.next().transpose()?.and_then(|line| line.split(' ').nth(1)?.parse().ok());
        let status = status.ok_or_else(|| io::Error::other("it gave no HTTP reply"))?;
        while lines.next().transpose()?.is_some_and(|line| !line.is_empty()) {}
        Ok(Reply { status, body })
    }
}

impl Attachment {
    pub fn new(mut stream: BufReader<Socket>) -> io::Result<Self> {
        let input = stream.get_ref().try_clone()?;
        let (sender, frames) = mpsc::sync_channel(FRAMES_AHEAD);
        std::thread::Builder::new().spawn(move || -> Option<()> {
            loop {
                let mut header = [0; 8];
                stream.read_exact(&mut header).ok()?;
                let [kind, _, _, _, length @ ..] = header;
                let mut left = u32::from_be_bytes(length);
                while left > 0 {
                    let mut bytes = vec![0; left.min(FRAME_BYTES) as usize];
                    stream.read_exact(&mut bytes).ok()?;
                    left -= bytes.len() as u32;
                    sender.send(if kind == 2 { Frame::Stderr(bytes) } else { Frame::Stdout(bytes) }).ok()?;
                }
            }
        })?;
        Ok(Self { input, frames })
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        let _ = self.input.shutdown(Shutdown::Both);
    }
}

/// `text` as a value in a query.
pub(super) fn escaped(text: &str) -> impl std::fmt::Display {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC)
}
