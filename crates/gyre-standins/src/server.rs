//! A small HTTP server, which can answer late, wrongly or not at all.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use serde::de::DeserializeOwned;

use crate::{Answer, require};

pub trait Api: Send + 'static {
    fn answer(&mut self, request: &Request) -> Answer;

    /// The variables of a job in a pipeline on this service.
    fn variables(url: &str) -> Vec<(&'static str, String)>;
}

pub struct Request {
    pub method: String,
    pub path: String,
    pub query: HashMap<String, String>,
    /// By their names in lower case.
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

impl Request {
    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub(crate) fn parameter(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }

    pub(crate) fn number(&self, name: &str, default: usize) -> Result<usize, (u16, String)> {
        self.query.get(name).map_or(Ok(default), |it| it.parse().map_err(|_| (400, format!("bad {name}"))))
    }

    /// The part of `all` that `page` and `per_page` select.
    pub(crate) fn page<'a, T>(&self, all: &'a [T], usual: usize) -> Result<&'a [T], (u16, String)> {
        let (size, page) = (self.number("per_page", usual)?.clamp(1, 100), self.number("page", 1)?);
        Ok(all.chunks(size).nth(page.max(1) - 1).unwrap_or_default())
    }

    pub(crate) fn json<T: DeserializeOwned>(&self) -> Result<T, (u16, String)> {
        require(self.header("content-type").starts_with("application/json"), 415, "the body is not JSON")?;
        serde_json::from_slice(&self.body).map_err(|error| (400, error.to_string()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// This status, and no effect.
    Status(u16),
    /// 429 with `Retry-After` in seconds, and no effect.
    Throttle(u32),
    /// The request has its effect, and the reply is 500.
    FailAfter,
    /// The request has its effect, and the connection is closed.
    DropReply,
    /// The request has its effect, and no reply comes for as long as the client waits.
    Hang,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    pub path: String,
    pub at: Instant,
    pub fault: Option<Fault>,
    /// Why the service would not have taken it.
    pub rejection: Option<String>,
}

type Faults = Box<dyn FnMut(&Request) -> Option<Fault> + Send>;

struct Shared<A> {
    api: A,
    faults: Faults,
    calls: Vec<Call>,
}

/// Serves until the process ends.
pub struct StandIn<A> {
    pub url: String,
    shared: Arc<Mutex<Shared<A>>>,
}

impl<A: Api> StandIn<A> {
    pub fn start(api: A, latency: Duration) -> std::io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let url = format!("http://{}", listener.local_addr()?);
        let shared = Arc::new(Mutex::new(Shared { api, faults: Box::new(|_| None), calls: Vec::new() }));
        let served = shared.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let shared = served.clone();
                std::thread::spawn(move || serve(stream, &shared, latency));
            }
        });
        Ok(Self { url, shared })
    }

    pub fn state(&self) -> MappedMutexGuard<'_, A> {
        MutexGuard::map(self.shared.lock(), |shared| &mut shared.api)
    }

    pub fn calls(&self) -> Vec<Call> {
        self.shared.lock().calls.clone()
    }

    /// `faults` is asked about every request from now on.
    pub fn inject(&self, faults: impl FnMut(&Request) -> Option<Fault> + Send + 'static) {
        self.shared.lock().faults = Box::new(faults);
    }

    pub fn variables(&self) -> Vec<(&'static str, String)> {
        A::variables(&self.url)
    }
}

fn serve<A: Api>(stream: TcpStream, shared: &Mutex<Shared<A>>, latency: Duration) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let mut stream = BufReader::new(stream);
    loop {
        let request = read(&mut stream)?;
        let (fault, answer) = {
            let (at, mut shared) = (Instant::now(), shared.lock());
            let fault = (shared.faults)(&request);
            let has_effect = !matches!(fault, Some(Fault::Status(_) | Fault::Throttle(_)));
            let answer = if has_effect { shared.api.answer(&request) } else { Ok(().into()) };
            let rejection = answer.as_ref().err().map(|(status, why)| format!("{status}: {why}"));
            shared.calls.push(Call { method: request.method, path: request.path, at, fault, rejection });
            (fault, answer)
        };
        std::thread::sleep(latency);
        let complaint = |why: &str| serde_json::json!({"message": why});
        let (status, headers, body) = match (fault, answer) {
            (Some(Fault::DropReply), _) => return None,
            (Some(Fault::Hang), _) => return stream.fill_buf().ok().map(drop),
            (Some(Fault::Status(status)), _) => (status, String::new(), complaint("injected")),
            (Some(Fault::FailAfter), _) => (500, String::new(), complaint("injected")),
            (Some(Fault::Throttle(seconds)), _) => {
                (429, format!("retry-after: {seconds}\r\n"), complaint("TF400733"))
            }
            (None, Ok(body)) => (200, String::new(), body),
            (None, Err((status, why))) => (status, String::new(), complaint(&why)),
        };
        let body = body.to_string();
        let head = format!(
            "HTTP/1.1 {status} -\r\ncontent-type: application/json\r\ncontent-length: {}",
            body.len()
        );
        stream.get_mut().write_all(format!("{head}\r\n{headers}\r\n{body}").as_bytes()).ok()?;
    }
}

fn read(stream: &mut impl BufRead) -> Option<Request> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        stream.read_until(b'\n', &mut head).ok().filter(|&count| count > 0)?;
    }
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(&head).ok()?;
    let header =
        |it: &httparse::Header| (it.name.to_lowercase(), String::from_utf8_lossy(it.value).into_owned());
    let headers: HashMap<_, _> = parsed.headers.iter().map(header).collect();
    let (path, query) = parsed.path?.split_once('?').unwrap_or((parsed.path?, ""));
    let length = headers.get("content-length").map_or(Some(0), |length| length.parse().ok())?;
    let mut body = Vec::new();
    stream.take(length).read_to_end(&mut body).ok().filter(|&count| count as u64 == length)?;
    let query = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    Some(Request { method: parsed.method?.to_owned(), path: path.to_owned(), query, headers, body })
}
