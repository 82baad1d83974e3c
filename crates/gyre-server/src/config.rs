//! A server's settings, as its TOML file has them.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gyre_api::{ErrorKind, Result};
use gyre_farm::{Location, PostgresAddress};
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// `HOST:PORT`. Port 0 takes any that is free.
    pub listen: String,
    /// A path, or a `sqlite:` or `postgres://` URL. By default, `farm.db` in the home folder.
    pub database: Option<Place>,
    /// A path, or a `file://`, `s3://`, `gs://` or `az://` URL. By default, `store` in the home folder.
    pub storage: Option<Place>,
    pub lease_seconds: f64,
    pub keep_days: f64,
    pub log_format: LogFormat,
    pub tls: Option<Tls>,
    pub limits: Limits,
    /// Becomes the admin token of a farm that has none.
    #[serde(skip)]
    pub admin_token: Option<Secret>,
}

/// A path or a URL.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
pub struct Place {
    pub(crate) text: String,
    /// Where a relative path starts.
    base: PathBuf,
}

impl From<String> for Place {
    fn from(text: String) -> Self {
        Self { text, base: PathBuf::new() }
    }
}

#[derive(Clone)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

/// PEM files.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub cert: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Of a JSON request.
    pub body_bytes: u32,
    /// Of one uploaded pack, uncompressed.
    pub pack_bytes: u64,
    pub pack_blobs: u32,
    /// To finish a TLS handshake, to send a request's headers, or to send the next piece of a pack.
    pub header_seconds: u32,
    /// To send a JSON body.
    pub body_seconds: u32,
    pub connections: u32,
    /// Calls at work at once. One that is held open is not at work.
    pub calls: u32,
    /// Uploads and downloads at once.
    pub transfers: u32,
    /// Of the local copies of what is in a bucket.
    pub cache_bytes: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: "127.0.0.1:7420".to_owned(),
            database: None,
            storage: None,
            lease_seconds: gyre_farm::DEFAULT_LEASE.as_secs_f64(),
            keep_days: gyre_farm::DEFAULT_RETENTION.keep_days,
            log_format: LogFormat::default(),
            tls: None,
            limits: Limits::default(),
            admin_token: None,
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        let pack = gyre_blobs::PackLimits::default();
        Self {
            body_bytes: 64 << 20,
            pack_bytes: pack.max_bytes,
            pack_blobs: pack.max_blobs as u32,
            header_seconds: 30,
            body_seconds: 120,
            connections: 20_000,
            calls: 32,
            transfers: 128,
            cache_bytes: 10 << 30,
        }
    }
}

impl Limits {
    pub(crate) fn header_time(&self) -> Duration {
        Duration::from_secs(self.header_seconds.into())
    }
}

impl Config {
    /// Relative paths in the file start at its folder.
    pub fn read(path: &Path) -> Result<Self> {
        let unusable =
            |reason: &dyn fmt::Display| ErrorKind::Invalid.because(format!("{}: {reason}", path.display()));
        let text = std::fs::read_to_string(path).map_err(|error| unusable(&error))?;
        // The library's own message quotes the line, which may hold a password.
        let config: Self = toml::from_str(&text).map_err(|error: toml::de::Error| {
            let line = text[..error.span().map_or(0, |span| span.start)].split('\n').count();
            unusable(&format_args!("line {line}: {}", error.message()))
        })?;
        let base = path.parent().unwrap_or(path);
        let rebase = |place: Place| Place { base: base.to_owned(), ..place };
        let tls = config.tls.map(|Tls { cert, key }| Tls { cert: base.join(cert), key: base.join(key) });
        Ok(Self { tls, database: config.database.map(rebase), storage: config.storage.map(rebase), ..config })
    }

    pub(crate) fn check(&self) -> Result<()> {
        let Limits {
            body_bytes,
            pack_bytes,
            pack_blobs,
            header_seconds,
            body_seconds,
            connections,
            calls,
            transfers,
            cache_bytes,
        } = self.limits;
        let limits = [body_bytes, pack_blobs, header_seconds, body_seconds, connections, calls, transfers];
        let problem = if !(0.1..=86_400.0).contains(&self.lease_seconds) {
            "the lease must be from 0.1 to 86,400 seconds"
        } else if !(0.0..).contains(&self.keep_days) {
            "jobs must be kept for zero or more days"
        } else if pack_bytes == 0 || cache_bytes == 0 || limits.contains(&0) {
            "every limit must be at least 1"
        } else {
            return Ok(());
        };
        Err(ErrorKind::Invalid.because(problem))
    }

    pub(crate) fn database(&self, home: &Path) -> Result<Location> {
        Ok(match &self.database {
            Some(Place { text, .. }) if PostgresAddress::is_meant_by(text) => {
                Location::Postgres(text.parse()?)
            }
            Some(place) => place.path("database", ["sqlite:", "postgres://"])?.into(),
            None => home.join("farm.db").into(),
        })
    }

    pub(crate) fn storage_path(&self, home: &Path) -> Result<PathBuf> {
        self.storage
            .as_ref()
            .map_or(Ok(home.join("store")), |place| place.path("storage", ["file:", "s3://"]))
    }
}

impl Place {
    /// A URL must begin with `scheme`. Errors leave the text out, since a URL may hold a password.
    fn path(&self, what: &str, [scheme, remote]: [&str; 2]) -> Result<PathBuf> {
        let refuse = |why: &str| {
            ErrorKind::Invalid
                .because(format!("the {what} {why}: give a path, or a {scheme} or {remote} URL"))
        };
        let text = self.text.trim();
        let path = match (text.split_at_checked(scheme.len()), text.split_once("://")) {
            (Some((head, rest)), _) if head.eq_ignore_ascii_case(scheme) => url_path(rest),
            (_, Some((other, _))) => return Err(refuse(&format!("cannot be at {other}:// in this version"))),
            _ => text.to_owned(),
        };
        if path.is_empty() || path == ":memory:" {
            return Err(refuse("must be on a disk"));
        }
        Ok(std::path::absolute(self.base.join(path))?)
    }
}

fn url_path(after_scheme: &str) -> String {
    let path = after_scheme.strip_prefix("//").unwrap_or(after_scheme).split('?').next().unwrap_or_default();
    let has_drive = |rest: &&str| cfg!(windows) && rest.get(1..2) == Some(":");
    let path = path.strip_prefix('/').filter(has_drive).unwrap_or(path);
    percent_encoding::percent_decode_str(path).decode_utf8_lossy().into_owned()
}
