//! Calls to a CI system's API, at the pace that it asks for.

use std::time::{Duration, Instant, SystemTime};

use gyre_report::text;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use ureq::http::{HeaderMap, Method, Request};
use ureq::tls::{RootCerts, TlsConfig};

use crate::{Error, Result};

const TRIES: u32 = 10;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_THROTTLE: Duration = Duration::from_secs(3600);
const MAX_REPLY_BYTES: u64 = 256 << 20;
const MAX_PAGES: usize = 1000;

pub(crate) struct Http {
    agent: ureq::Agent,
    headers: Vec<(&'static str, String)>,
    /// What to try if the token is refused.
    token_help: &'static str,
    /// Throttling is by identity, so one reply holds back every thread.
    not_before: Mutex<Instant>,
}

impl Http {
    pub fn new(headers: Vec<(&'static str, String)>, token_help: &'static str) -> Self {
        let provider = gyre_api::client::cryptography();
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
        let config = ureq::Agent::config_builder()
            .tls_config(tls.unversioned_rustls_crypto_provider(provider).build())
            .user_agent(concat!("gyre/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .max_idle_connections(32)
            .max_idle_connections_per_host(32)
            .timeout_connect(Some(Duration::from_secs(30)))
            .timeout_global(Some(Duration::from_secs(300)));
        Self { agent: config.build().into(), headers, token_help, not_before: Mutex::new(Instant::now()) }
    }

    pub fn get<T: DeserializeOwned>(&self, url: &str) -> Result<T> {
        repeat(|_| self.once(Method::GET, url, None))
    }

    /// The entries of all pages. `url` names a page by its number from 0, and a page short of `size` is the last.
    pub fn pages<P: DeserializeOwned, T>(
        &self,
        size: usize,
        url: impl Fn(usize) -> String,
        entries: impl Fn(P) -> Vec<T>,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        for page in 0..MAX_PAGES {
            all.extend(entries(self.get(&url(page))?));
            if all.len() != (page + 1) * size {
                return Ok(all);
            }
        }
        Err(Error::Refused(format!("{} has more than {MAX_PAGES} pages", url(0))))
    }

    /// One try. Call it within [`repeat`].
    pub fn send<T: DeserializeOwned>(&self, method: Method, url: &str, body: &impl Serialize) -> Result<T> {
        let body = serde_json::to_vec(body).map_err(|error| Error::Refused(error.to_string()))?;
        self.once(method, url, Some(body))
    }

    fn once<T: DeserializeOwned>(&self, method: Method, url: &str, body: Option<Vec<u8>>) -> Result<T> {
        self.wait_for_turn();
        let about = |what: &dyn std::fmt::Display| {
            format!("{method} {}: {what}", url.split('?').next().unwrap_or_default())
        };
        let request = Request::builder().method(&method).uri(url);
        let request =
            self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        let sent = match body {
            Some(body) => {
                request.header("content-type", "application/json").body(body).map(|it| self.agent.run(it))
            }
            None => request.body(()).map(|it| self.agent.run(it)),
        };
        let mut reply =
            sent.map_err(|error| Error::Refused(about(&error)))?.map_err(|error| match error {
                ureq::Error::BadUri(_) | ureq::Error::Http(_) => Error::Refused(about(&error)),
                _ => Error::Unsure(about(&error)),
            })?;
        let delay = asked_delay(reply.headers(), SystemTime::now());
        if let Some(delay) = delay {
            let mut not_before = self.not_before.lock();
            *not_before = (*not_before).max(Instant::now() + delay.min(LONGEST_THROTTLE));
        }
        let bytes = reply.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_vec();
        let bytes = bytes.map_err(|error| Error::Unsure(about(&error)))?;
        let status = reply.status();
        let said = || about(&format_args!("{status}: {}", text::clip(&String::from_utf8_lossy(&bytes), 300)));
        match status.as_u16() {
            200..=202 | 204 => serde_json::from_slice(if bytes.is_empty() { b"null" } else { &bytes })
                .map_err(|error| Error::Unsure(about(&format_args!("the reply cannot be read: {error}")))),
            429 => Err(Error::Throttled(said())),
            403 if delay.is_some() => Err(Error::Throttled(said())),
            408 | 500.. => Err(Error::Unsure(said())),
            // Azure DevOps answers a bad token with its sign-in page, or with the way there.
            203 | 302 | 401 | 403 => {
                Err(Error::Refused(about(&format_args!("{status}; {}", self.token_help))))
            }
            _ => Err(Error::Refused(said())),
        }
    }

    fn wait_for_turn(&self) {
        let left = || self.not_before.lock().checked_duration_since(Instant::now());
        while let Some(left) = left() {
            std::thread::sleep(left);
        }
    }
}

/// Tries `call` until it works or is refused. It is told whether an earlier try may have had its effect.
pub(crate) fn repeat<T>(mut call: impl FnMut(bool) -> Result<T>) -> Result<T> {
    let (mut is_unsure, mut pause) = (false, FIRST_PAUSE);
    for _ in 1..TRIES {
        match call(is_unsure) {
            Err(Error::Unsure(_)) => is_unsure = true,
            Err(Error::Throttled(_)) => {}
            settled => return settled,
        }
        std::thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 2);
    }
    // Final, so that a `repeat` around this one does not multiply the tries.
    call(is_unsure).map_err(|error| Error::Refused(format!("{error} (tried {TRIES} times)")))
}

fn asked_delay(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let header = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let seconds = |name| Some(gyre_api::seconds(header(name)?.parse().ok()?));
    let until = |time: SystemTime| time.duration_since(now).unwrap_or_default();
    let date = header("retry-after").and_then(|date| httpdate::parse_http_date(date).ok()).map(until);
    let reset = header("x-ratelimit-reset").and_then(|reset| reset.parse::<u32>().ok());
    // Azure DevOps has the same two headers, but only slows down a caller that has nothing left.
    let spent = reset
        .filter(|_| header("x-ratelimit-remaining") == Some("0") && headers.contains_key("x-ratelimit-used"));
    let spent = spent.map(|reset| until(SystemTime::UNIX_EPOCH + Duration::from_secs(reset.into())));
    [seconds("retry-after"), date, seconds("x-ratelimit-delay"), spent].into_iter().flatten().max()
}

/// `text` as one part of a path, or one value of a query.
pub(crate) fn escaped(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, ESCAPED).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_delay_that_is_asked_for_wins() {
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(100);
        let delay = |pairs: &[(&str, &str)]| {
            let headers = pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            asked_delay(&headers.collect(), now).map(|delay| delay.as_secs_f64())
        };
        assert_eq!(delay(&[("retry-after", "2"), ("x-ratelimit-delay", "2.5")]), Some(2.5));
        assert_eq!(delay(&[("retry-after", "Thu, 01 Jan 1970 00:02:00 GMT")]), Some(20.0));
        assert_eq!(delay(&[("retry-after", "soon")]), None);
        let quota =
            |left| [("x-ratelimit-remaining", left), ("x-ratelimit-used", "9"), ("x-ratelimit-reset", "160")];
        assert_eq!((delay(&quota("0")), delay(&quota("1"))), (Some(60.0), None));
    }
}
