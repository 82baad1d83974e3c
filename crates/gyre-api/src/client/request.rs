//! Sending one request, and repeating it while the server is away.

use std::io::Read;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use ureq::http::{self, Method, Response, header};
use ureq::{AsSendBody, Body};

use super::Client;
use super::wire::{JSON_TYPE, PREFIX};
use crate::{Error, ErrorKind, Result};

/// An address that has never answered is more likely wrong than restarting.
const FIRST_PATIENCE: Duration = Duration::from_secs(1);
const FIRST_CONNECT: Duration = Duration::from_secs(2);
const CONNECT: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// For calls whose work grows with the farm or the payload.
const SLOW_CALL: Duration = Duration::from_secs(600);
/// A larger body waits for the server's consent, since a refusal would be lost behind it.
const EAGER_BYTES: usize = 256 << 10;
const MAX_ERROR_BYTES: u64 = 1 << 20;

/// A name, as one part of a path.
pub(super) fn segment(name: &str) -> impl std::fmt::Display {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(name, ESCAPED)
}

pub(super) struct Request<'a> {
    client: &'a Client,
    method: Method,
    url: String,
    json: Option<Vec<u8>>,
    wait: Duration,
}

impl Client {
    pub(super) fn request(&self, method: Method, path: impl std::fmt::Display) -> Request<'_> {
        let url = format!("{}{PREFIX}{path}", self.url);
        Request { client: self, method, url, json: None, wait: Duration::ZERO }
    }

    /// Calls `attempt` until it gives anything but `Unavailable`, or patience is over.
    pub(super) fn persist<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let mut failing_since = (!self.has_reached.load(Relaxed)).then(Instant::now);
        let mut pause = FIRST_PAUSE;
        loop {
            let error = match attempt() {
                Err(error) if error.kind == ErrorKind::Unavailable => error,
                settled => return settled,
            };
            let has_reached = self.has_reached.load(Relaxed);
            let patience =
                self.options.patience.min(if has_reached { Duration::MAX } else { FIRST_PATIENCE });
            let left = patience.saturating_sub(failing_since.get_or_insert_with(Instant::now).elapsed());
            if left.is_zero() {
                return Err(error);
            }
            if has_reached && pause == FIRST_PAUSE {
                tracing::warn!("{error}; trying again for up to {} s", patience.as_secs());
            }
            std::thread::sleep(pause.min(left));
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    fn unreachable(&self, error: ureq::Error) -> Error {
        let untrusted = matches!(tls_failure(&error), Some(rustls::Error::InvalidCertificate(_)));
        let reason = match error {
            ureq::Error::Io(error) => error.to_string(),
            ureq::Error::Timeout(_) => "it did not answer in time".to_owned(),
            other => other.to_string(),
        };
        if untrusted && !self.has_reached.load(Relaxed) {
            return ErrorKind::Invalid.because(format!(
                "cannot trust the server {}: {reason}. For a private authority, name its certificate in GYRE_CA_CERT",
                self.url
            ));
        }
        ErrorKind::Unavailable.because(format!("cannot reach the server {}: {reason}", self.url))
    }

    fn refusal(&self, response: Response<Body>) -> Error {
        let status = response.status();
        if let Ok(error) = serde_json::from_reader(response.into_body().into_reader().take(MAX_ERROR_BYTES)) {
            self.has_reached.store(true, Relaxed);
            return error;
        }
        // The answer is a proxy's, or another program's.
        let (kind, advice) = match status.as_u16() {
            408 | 429 | 500.. => (ErrorKind::Unavailable, ""),
            300..400 => {
                (ErrorKind::Invalid, ": Gyre follows no redirect, so name the server's final address")
            }
            _ => (ErrorKind::Invalid, ", and not as a Gyre server does"),
        };
        kind.because(format!("{} answered {status}{advice}", self.url))
    }
}

fn tls_failure(error: &ureq::Error) -> Option<&rustls::Error> {
    match error {
        ureq::Error::Rustls(error) => Some(error),
        ureq::Error::Io(error) => error.get_ref()?.downcast_ref(),
        _ => None,
    }
}

impl Request<'_> {
    pub fn query(mut self, query: &impl Serialize) -> Result<Self> {
        let query = serde_urlencoded::to_string(query).map_err(|error| ErrorKind::Invalid.because(error))?;
        self.url.extend(["?", &query]);
        Ok(self)
    }

    pub fn json(self, body: &(impl Serialize + ?Sized)) -> Result<Self> {
        let json = serde_json::to_vec(body).map_err(|error| ErrorKind::Invalid.because(error))?;
        Ok(Self { json: Some(json), ..self })
    }

    /// The server may hold the call open for this long.
    pub fn held(self, wait_seconds: f64) -> Self {
        Self { wait: crate::seconds(wait_seconds.min(crate::job::MAX_WAIT_SECONDS)), ..self }
    }

    pub fn slow(self) -> Self {
        Self { wait: SLOW_CALL, ..self }
    }

    /// The server's answer, for which the call is repeated as needed.
    pub fn answer<T: DeserializeOwned>(self) -> Result<T> {
        self.client.persist(|| self.answer_once())
    }

    pub fn answer_once<T: DeserializeOwned>(&self) -> Result<T> {
        let client = self.client;
        let mut body = Vec::new();
        self.open()?
            .into_reader()
            .read_to_end(&mut body)
            .map_err(|error| client.unreachable(error.into()))?;
        let answer =
            serde_json::from_slice(if body.is_empty() { b"null" } else { &body }).map_err(|error| {
                let message =
                    format!("{} did not answer as a Gyre server of this version does: {error}", client.url);
                ErrorKind::Invalid.because(message)
            })?;
        client.has_reached.store(true, Relaxed);
        Ok(answer)
    }

    /// Sends the request once, and gives the body of a good answer.
    pub fn open(&self) -> Result<Body> {
        match &self.json {
            Some(json) => self.send(&json[..], Some(JSON_TYPE), json.len() > EAGER_BYTES),
            None => self.send((), None, false),
        }
    }

    pub fn send(&self, body: impl AsSendBody, content_type: Option<&str>, ask_first: bool) -> Result<Body> {
        let client = self.client;
        let (name, value) = client.identity.clone();
        let mut request = http::Request::builder().method(&self.method).uri(&self.url).header(name, value);
        if let Some(content_type) = content_type {
            request = request.header(header::CONTENT_TYPE, content_type);
        }
        if ask_first {
            request = request.header(header::EXPECT, "100-continue");
        }
        let request = request.body(body).map_err(|error| ErrorKind::Invalid.because(error))?;
        let request = (client.agent.configure_request(request))
            .timeout_connect(Some(if client.has_reached.load(Relaxed) { CONNECT } else { FIRST_CONNECT }))
            .timeout_per_read(Some(self.wait + client.options.silence));
        let response = client.agent.run(request.build()).map_err(|error| client.unreachable(error))?;
        if response.status().is_success() { Ok(response.into_body()) } else { Err(client.refusal(response)) }
    }
}
