//! Downloading archives. A URL's query and credentials are secrets, and reach neither errors nor the disk.

use std::io::{Read, Write};
use std::time::{Duration, Instant, SystemTime};

use gyre_digest::Digest;
use serde::{Deserialize, Serialize};
use ureq::tls::{RootCerts, TlsConfig};

use crate::error::Context;
use crate::store::{FileLock, copy_hashed, notes};
use crate::{Blame, Error, Result, Store};

#[derive(Clone, Debug)]
pub struct FetchOptions {
    /// For all tries together.
    pub deadline: Duration,
    pub retries: u32,
    pub max_bytes: u64,
    /// For how long after the server last vouched for a download it is used without asking again.
    pub fresh_for: Duration,
}

impl Default for FetchOptions {
    fn default() -> Self {
        Self {
            deadline: Duration::from_secs(1800),
            retries: 4,
            max_bytes: 64 << 30,
            fresh_for: Duration::ZERO,
        }
    }
}

/// What every part of Gyre uses for TLS.
#[expect(deprecated, reason = "ring lacks only post-quantum key exchange, and builds in seconds")]
pub fn cryptography() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// The URL without its user, password, query and fragment.
pub fn redact_url(url: &str) -> String {
    let (scheme, rest) =
        url.split_at(url.find("://").filter(|at| !url[..*at].contains(['?', '#'])).map_or(0, |at| at + 3));
    let rest = rest.split(['?', '#']).next().unwrap_or_default();
    let authority = rest.split('/').next().unwrap_or_default();
    let host_start = match authority.rsplit_once('@') {
        Some((user, _)) => user.len() + 1,
        // What follows the colon is no port, so it is a password with a character that should have been escaped.
        None if authority
            .rsplit_once(':')
            .is_some_and(|(_, port)| !port.ends_with(']') && port.parse::<u16>().is_err()) =>
        {
            rest.rfind('@').map_or(rest.len(), |at| at + 1)
        }
        None => 0,
    };
    [scheme, &rest[host_start..]].concat()
}

#[derive(Clone, Serialize, Deserialize)]
struct Download {
    tree: Digest,
    archive: Digest,
    etag: Option<String>,
    last_modified: Option<String>,
    checked: SystemTime,
}

struct Fetch<'a> {
    store: &'a Store,
    url: &'a str,
    options: &'a FetchOptions,
    cached: Option<Download>,
}

impl Store {
    /// Downloads and unpacks an archive, unless the server says that the last download is still current.
    pub fn fetch_url(&self, url: &str, options: &FetchOptions) -> Result<Digest> {
        let note = self.note_path("url", url.as_bytes());
        // Slots that need the same archive wait for the first one's download.
        let _downloading = self.with_folders(|| FileLock::exclusive(&note.with_extension("lock")))?;
        let started = Instant::now();
        let cached = match notes::read::<Download>(&note) {
            Some(download) if self.reuse(download.tree)? => Some(download),
            _ => None,
        };
        if let Some(download) = &cached
            && download.checked.elapsed().is_ok_and(|age| age < options.fresh_for)
        {
            return Ok(download.tree);
        }
        let fetch = Fetch { store: self, url, options, cached };
        let mut tries = 0;
        loop {
            let pause = Duration::from_millis(250 << tries.min(6));
            match fetch.attempt(options.deadline.saturating_sub(started.elapsed())) {
                Err(Error::Download { blame: Blame::Machine, .. })
                    if tries < options.retries && started.elapsed() + pause < options.deadline => {}
                result => return result.inspect(|download| notes::write(&note, download)).map(|it| it.tree),
            }
            std::thread::sleep(pause);
            tries += 1;
        }
    }
}

impl Fetch<'_> {
    fn attempt(&self, time_left: Duration) -> Result<Download> {
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
        let config = ureq::Agent::config_builder()
            .tls_config(tls.unversioned_rustls_crypto_provider(cryptography()).build())
            .user_agent(concat!("gyre/", env!("CARGO_PKG_VERSION")))
            .timeout_global(Some(time_left))
            .timeout_connect(Some(Duration::from_secs(30)))
            .timeout_per_read(Some(Duration::from_secs(120)));
        let mut request = config.build().new_agent().get(self.url.trim().replace(' ', "%20"));
        if let Some(cached) = &self.cached {
            for (header, value) in
                [("if-none-match", &cached.etag), ("if-modified-since", &cached.last_modified)]
            {
                if let Some(value) = value {
                    request = request.header(header, value);
                }
            }
        }
        let mut response = request.call().map_err(|error| self.explain(error))?;
        let checked = SystemTime::now();
        match (response.status().as_u16(), &self.cached) {
            (304, Some(cached)) => return Ok(Download { checked, ..cached.clone() }),
            (200, _) => {}
            (status, _) => return Err(self.explain(ureq::Error::StatusCode(status))),
        }
        let header = |name| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
        // A file can change again within the second that its date names.
        let last_modified = header("last-modified").filter(|date| Some(date) != header("date").as_ref());
        let etag = header("etag");

        let mut incoming = self.store.incoming()?;
        let body = response.body_mut().as_reader().take(self.options.max_bytes.saturating_add(1));
        let write = |chunk: &[u8]| incoming.file.write_all(chunk).doing("write", &incoming.path);
        let (archive, size) =
            copy_hashed(body, &mut blake3::Hasher::new(), |error| self.explain(error.into()), write)?;
        if size > self.options.max_bytes {
            return Err(
                self.failure(format!("it is larger than {} bytes", self.options.max_bytes), Blame::User)
            );
        }
        let tree = match &self.cached {
            Some(cached) if cached.archive == archive => cached.tree,
            _ => self.store.unpack(&incoming.path, &redact_url(self.url))?,
        };
        Ok(Download { tree, archive, etag, last_modified, checked })
    }

    /// Some of the library's messages quote the URL, or the one that it was redirected to.
    fn explain(&self, error: ureq::Error) -> Error {
        use ureq::Error::*;
        match error {
            StatusCode(status) => {
                let blame = if matches!(status, 408 | 429 | 500..) { Blame::Machine } else { Blame::User };
                self.failure(format!("the server answered with HTTP status {status}"), blame)
            }
            Http(_) | BadUri(_) | RequireHttpsOnly(_) => {
                self.failure("it is not a valid http or https URL", Blame::User)
            }
            TooManyRedirects | RedirectFailed => self.failure(error, Blame::User),
            Protocol(_) => self.failure("the server's answer is not valid HTTP", Blame::Machine),
            _ => self.failure(error, Blame::Machine),
        }
    }

    fn failure(&self, reason: impl ToString, blame: Blame) -> Error {
        Error::Download { url: redact_url(self.url), reason: reason.to_string(), blame }
    }
}
