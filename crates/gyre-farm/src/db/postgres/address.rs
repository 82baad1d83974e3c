//! A `postgres://` URL.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;

use gyre_api::{Error, ErrorKind, Result};
use percent_encoding::percent_decode_str;

const DEFAULT_PORT: u16 = 5432;
const DEFAULT_POOL_SIZE: usize = 8;
/// PostgreSQL cuts names at 63 bytes, and the name of the farm's channel is longer than that of its schema.
const MAX_SCHEMA_BYTES: usize = 50;

/// Where a PostgreSQL database is, and how to log in. It prints without the password.
#[derive(Clone)]
pub struct Address {
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) user: String,
    pub(super) password: Option<String>,
    pub(super) database: String,
    pub(super) schema: String,
    pub(super) tls: bool,
    /// A PEM file to trust in place of the system's authorities.
    pub(super) root_certificates: Option<PathBuf>,
    /// Connections for reading, and as many for writing.
    pub(super) pool_size: usize,
}

/// It never quotes the URL, which may hold a password.
fn refuse(why: impl fmt::Display) -> Error {
    ErrorKind::Invalid.because(format!("the database URL is unusable: {why}"))
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

impl Address {
    /// Whether `text` is meant as such a URL, be it right or wrong.
    pub fn is_meant_by(text: &str) -> bool {
        let scheme = text.trim().split_once("://").map(|(scheme, _)| scheme.to_lowercase());
        matches!(scheme.as_deref(), Some("postgres" | "postgresql"))
    }

    fn set(&mut self, name: &str, value: String) -> Result<()> {
        let is_plain = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
        match (name, value.as_str()) {
            ("sslmode", "disable") => self.tls = false,
            ("sslmode", "require" | "verify-full") => self.tls = true,
            ("sslmode", _) => return Err(refuse("sslmode is verify-full, require or disable")),
            ("sslrootcert", "system") => self.tls = true,
            ("sslrootcert", _) => (self.tls, self.root_certificates) = (true, Some(value.into())),
            ("schema", _) if (1..=MAX_SCHEMA_BYTES).contains(&value.len()) && value.bytes().all(is_plain) => {
                self.schema = value;
            }
            ("schema", _) => {
                return Err(refuse(format!("a schema's name is 1 to {MAX_SCHEMA_BYTES} of a-z, 0-9 and _")));
            }
            ("pool_size", _) => {
                let size = value.parse().ok().filter(|size| (1..=1000).contains(size));
                self.pool_size = size.ok_or_else(|| refuse("pool_size is from 1 to 1000"))?;
            }
            _ => return Err(refuse("its parameters can be sslmode, sslrootcert, schema and pool_size")),
        }
        Ok(())
    }
}

impl FromStr for Address {
    type Err = Error;

    /// Without a password in the URL, `PGPASSWORD` gives it.
    fn from_str(text: &str) -> Result<Self> {
        let malformed =
            || refuse("write postgres://USER:PASSWORD@HOST:PORT/DATABASE, with special characters as %XX");
        let url: http::Uri = text.trim().parse().map_err(|_| malformed())?;
        let authority = url.authority().filter(|_| Self::is_meant_by(text)).ok_or_else(malformed)?;
        let (login, place) = authority.as_str().rsplit_once('@').ok_or_else(malformed)?;
        let (user, password) = login.split_once(':').map_or((login, None), |(user, it)| (user, Some(it)));
        let port = match place.strip_prefix(authority.host()).and_then(|rest| rest.strip_prefix(':')) {
            Some(port) => port.parse().map_err(|_| malformed())?,
            None => DEFAULT_PORT,
        };
        let host = authority.host().trim_matches(['[', ']']).to_lowercase();
        if user.is_empty() || host.is_empty() {
            return Err(malformed());
        }
        let database = Some(url.path().trim_matches('/')).filter(|name| !name.is_empty()).unwrap_or(user);
        let mut address = Self {
            tls: host != "localhost" && !host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()),
            host,
            port,
            user: decode(user),
            password: password.map(decode).or_else(|| std::env::var("PGPASSWORD").ok()),
            database: decode(database),
            schema: "gyre".to_owned(),
            root_certificates: None,
            pool_size: DEFAULT_POOL_SIZE,
        };
        for parameter in url.query().unwrap_or_default().split('&').filter(|it| !it.is_empty()) {
            let (name, value) = parameter.split_once('=').ok_or_else(malformed)?;
            address.set(name, decode(value))?;
        }
        Ok(address)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "postgres://{}@{}:{}/{}", self.user, self.host, self.port, self.database)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_part() {
        let url =
            " PostgreSQL://a%40b:p%2Fw:d@[::1]:5544/farm?schema=ci_2&pool_size=3&sslrootcert=/a%20b.pem\r\n";
        let address: Address = url.parse().unwrap();
        assert_eq!(format!("{address:?}"), "postgres://a@b@::1:5544/farm");
        assert_eq!((address.password.as_deref(), &*address.schema), (Some("p/w:d"), "ci_2"));
        assert_eq!((address.pool_size, address.root_certificates), (3, Some("/a b.pem".into())));
    }

    #[test]
    fn only_loopback_goes_without_tls_unasked() {
        let tls = |url: &str| url.parse::<Address>().unwrap().tls;
        assert!(tls("postgres://gyre@db.example") && tls("postgres://gyre@localhost?sslmode=require"));
        assert!(!tls("postgres://gyre@127.0.0.1") && !tls("postgres://gyre@db.example/?sslmode=disable"));
    }

    #[test]
    fn a_refusal_never_shows_the_password() {
        for rest in
            ["@db:port/x", " @db", "/more@db", "@db/x?sslmode=prefer", "@db?schema=a;b", "@db?x=1", "@"]
        {
            let error = format!("postgres://gyre:hunter2{rest}").parse::<Address>().unwrap_err();
            assert!(error.kind == ErrorKind::Invalid && !error.message.contains("hunter2"), "{error}");
        }
    }
}
