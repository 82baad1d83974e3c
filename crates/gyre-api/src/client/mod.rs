//! A farm behind a server.

mod calls;
mod content;
mod request;
mod socket;
pub mod wire;

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use ureq::http::{HeaderName, HeaderValue, Uri, header};
use ureq::tls::{PemItem, RootCerts, TlsConfig};
use uuid::Uuid;

pub use gyre_blobs::cryptography;

use crate::{ErrorKind, Result};

/// Enough for the transfers of several slots.
const IDLE_CONNECTIONS: usize = 16;

#[derive(Clone, Debug)]
pub struct ClientOptions {
    /// A PEM file of the certificates to trust, in place of the system's.
    pub ca_cert: Option<PathBuf>,
    /// For how long a call is repeated while a server that has answered before does not.
    pub patience: Duration,
    /// How long the server may say nothing, beyond the time that a call asks it to wait.
    pub silence: Duration,
}

impl Default for ClientOptions {
    fn default() -> Self {
        Self { ca_cert: None, patience: Duration::from_secs(120), silence: Duration::from_secs(15) }
    }
}

/// Any number of threads may share a client. It connects at its first call.
pub struct Client {
    agent: ureq::Agent,
    url: String,
    identity: (HeaderName, HeaderValue),
    options: ClientOptions,
    has_reached: AtomicBool,
}

impl Client {
    /// `url` may have a path, for a server behind a reverse proxy.
    pub fn new(url: &str, token: Option<String>, options: ClientOptions) -> Result<Self> {
        let url = url.trim().trim_end_matches('/');
        let is_loopback = is_loopback(&host_of(url)?);
        let roots = options.ca_cert.as_deref().map_or(Ok(RootCerts::PlatformVerifier), read_roots)?;
        let tls = TlsConfig::builder().root_certs(roots).unversioned_rustls_crypto_provider(cryptography());
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .proxy(ureq::Proxy::try_from_env().filter(|_| !is_loopback))
            .user_agent(concat!("gyre/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .max_idle_connections(IDLE_CONNECTIONS)
            .max_idle_connections_per_host(IDLE_CONNECTIONS)
            .timeout_await_100(Some(options.silence / 3))
            .timeout_per_write(Some(options.silence));
        Ok(Self {
            agent: socket::agent(config.build()),
            url: url.to_owned(),
            identity: identity(token)?,
            options,
            has_reached: false.into(),
        })
    }

    /// The server's address, with no `/` at the end.
    pub fn url(&self) -> &str {
        &self.url
    }
}

fn host_of(url: &str) -> Result<String> {
    let is_http = |uri: &Uri| matches!(uri.scheme_str(), Some("http" | "https"));
    let uri = url.parse().ok().filter(is_http).filter(|_| !url.contains(['@', '?', '#']));
    uri.as_ref().and_then(Uri::host).filter(|host| !host.is_empty()).map(str::to_owned).ok_or_else(|| {
        ErrorKind::Invalid.because(format!(
            "`{}` is not a server's address: the form is http://HOST:PORT or https://HOST, with no user or query",
            gyre_blobs::redact_url(url)
        ))
    })
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host
            .trim_matches(['[', ']'])
            .parse()
            .is_ok_and(|ip: IpAddr| ip.is_loopback() || ip.is_unspecified())
}

fn identity(token: Option<String>) -> Result<(HeaderName, HeaderValue)> {
    let (name, value) = match token.as_deref().map(str::trim) {
        None | Some("") => (HeaderName::from_static(wire::SENDER_HEADER), Uuid::new_v4().to_string()),
        Some(token) => (header::AUTHORIZATION, format!("Bearer {token}")),
    };
    let mut value = (HeaderValue::from_str(&value).ok().filter(|_| value.is_ascii())).ok_or_else(|| {
        ErrorKind::Invalid.because("a token is one line of ASCII text, and this one is not")
    })?;
    value.set_sensitive(true);
    Ok((name, value))
}

fn read_roots(path: &Path) -> Result<RootCerts> {
    let unusable = |reason: &dyn std::fmt::Display| {
        ErrorKind::Invalid.because(format!("cannot read certificates from {}: {reason}", path.display()))
    };
    let pem = std::fs::read(path).map_err(|error| unusable(&error))?;
    let mut certificates = Vec::new();
    for item in ureq::tls::parse_pem(&pem) {
        if let PemItem::Certificate(certificate) = item.map_err(|error| unusable(&error))? {
            certificates.push(certificate);
        }
    }
    if certificates.is_empty() {
        return Err(unusable(&"it holds none in PEM form"));
    }
    Ok(RootCerts::new_with_certs(&certificates))
}
