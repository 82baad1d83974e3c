//! The few calls that Gyre makes to Kubernetes, all in one namespace.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gyre_api::{Error, ErrorKind, Result};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use ureq::http::{Method, Request, Uri, header};
use ureq::tls::{PemItem, RootCerts, TlsConfig};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// Room for a list of some 20,000 pods.
const MAX_ANSWER_BYTES: u64 = 256 << 20;

/// Where the API server is, and how to log in.
#[derive(Clone, Debug)]
pub struct Access {
    pub url: String,
    pub namespace: String,
    /// Read for every call, since Kubernetes rotates it.
    pub token_file: Option<PathBuf>,
    pub ca_cert: Option<PathBuf>,
}

impl Access {
    /// That of this pod's service account, or `None` outside a pod.
    pub fn in_cluster() -> Result<Option<Self>> {
        let [Ok(host), Ok(port)] = ["KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"].map(std::env::var)
        else {
            return Ok(None);
        };
        let host = if host.contains(':') { format!("[{host}]") } else { host };
        let files = Path::new(SERVICE_ACCOUNT);
        Ok(Some(Self {
            url: format!("https://{host}:{port}"),
            namespace: read(&files.join("namespace"))?,
            token_file: Some(files.join("token")),
            ca_cert: Some(files.join("ca.crt")),
        }))
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub name: String,
    pub uid: String,
    pub generation: u64,
    pub annotations: BTreeMap<String, String>,
    pub creation_timestamp: String,
    pub deletion_timestamp: Option<String>,
}

pub struct Cluster {
    agent: ureq::Agent,
    access: Access,
}

impl Cluster {
    pub fn new(mut access: Access) -> Result<Self> {
        access.url = access.url.trim().trim_end_matches('/').to_owned();
        let is_http = |uri: Uri| matches!(uri.scheme_str(), Some("http" | "https"));
        if !access.url.parse().is_ok_and(is_http) || access.url.contains(['@', '?', '#']) {
            return Err(ErrorKind::Invalid.because("the form of the API's address is https://HOST:PORT"));
        }
        check_name("namespace", &access.namespace)?;
        let roots = access.ca_cert.as_deref().map_or(Ok(RootCerts::PlatformVerifier), authorities)?;
        let tls = TlsConfig::builder()
            .root_certs(roots)
            .unversioned_rustls_crypto_provider(gyre_api::client::cryptography());
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .proxy(None)
            .user_agent(concat!("gyre/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_global(Some(CALL_TIMEOUT));
        Ok(Self { agent: config.build().into(), access })
    }

    pub(crate) fn namespace(&self) -> &str {
        &self.access.namespace
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, kind: &str, name: &str) -> Result<T> {
        self.call(Method::GET, &format!("{kind}/{name}"), None)
    }

    pub(crate) fn list<T: DeserializeOwned>(&self, kind: &str, label: &str, value: &str) -> Result<Vec<T>> {
        #[derive(Deserialize)]
        struct List<T> {
            items: Vec<T>,
        }
        let path = format!("{kind}?labelSelector={label}%3D{value}");
        self.call(Method::GET, &path, None).map(|list: List<T>| list.items)
    }

    /// Returns whether the name was free.
    pub(crate) fn create(&self, kind: &str, object: &Value) -> Result<bool> {
        // Quotas answer with a conflict too, when two calls meet. The next round tries again.
        happened(self.call::<IgnoredAny>(Method::POST, kind, Some(object)), &[ErrorKind::Conflict])
    }

    pub(crate) fn merge(&self, kind: &str, name: &str, patch: &Value) -> Result<()> {
        self.call::<IgnoredAny>(Method::PATCH, &format!("{kind}/{name}"), Some(patch)).map(drop)
    }

    /// Deletes that very object, never a later one of its name. Returns whether it was still there.
    pub(crate) fn delete(&self, kind: &str, object: &Metadata) -> Result<bool> {
        let options = json!({"preconditions": {"uid": object.uid}});
        let call =
            self.call::<IgnoredAny>(Method::DELETE, &format!("{kind}/{}", object.name), Some(&options));
        happened(call, &[ErrorKind::NotFound, ErrorKind::Conflict])
    }

    fn call<T: DeserializeOwned>(&self, method: Method, path: &str, body: Option<&Value>) -> Result<T> {
        let Access { url, namespace, token_file, .. } = &self.access;
        let failed = |error: &dyn std::fmt::Display| {
            ErrorKind::Unavailable.because(format!("cannot {method} {path} at {url}: {error}"))
        };
        let format =
            if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let mut request = Request::builder()
            .method(&method)
            .uri(format!("{url}/api/v1/namespaces/{namespace}/{path}"))
            .header(header::CONTENT_TYPE, format);
        if let Some(file) = token_file {
            request = request.header(header::AUTHORIZATION, format!("Bearer {}", read(file)?));
        }
        let request = request.body(body.map(Value::to_string).unwrap_or_default());
        let mut response =
            self.agent.run(request.map_err(|error| failed(&error))?).map_err(|error| failed(&error))?;
        let answer = response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec();
        let answer = answer.map_err(|error| failed(&error))?;
        let status = response.status();
        let kind = match status.as_u16() {
            200..300 => return serde_json::from_slice(&answer).map_err(|error| failed(&error)),
            400 | 422 => ErrorKind::Invalid,
            401 => ErrorKind::Unauthenticated,
            403 => ErrorKind::Forbidden,
            404 => ErrorKind::NotFound,
            409 => ErrorKind::Conflict,
            _ => ErrorKind::Unavailable,
        };
        let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
        let message = answer["message"].as_str().unwrap_or("no reason given");
        Err(kind.because(format!("Kubernetes answered {method} {path} with {status}: {message}")))
    }
}

/// Whether a call had its effect. An error of a `harmless` kind means that somebody else was first.
pub(crate) fn happened<T>(call: Result<T>, harmless: &[ErrorKind]) -> Result<bool> {
    match call {
        Err(error) if !harmless.contains(&error.kind) => Err(error),
        call => Ok(call.is_ok()),
    }
}

pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    let is_plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    match is_plain && (1..=63).contains(&name.len()) {
        true => Ok(()),
        false => Err(ErrorKind::Invalid
            .because(format!("`{name}` is no name for a {what}: use 1 to 63 of a-z, 0-9 and -"))),
    }
}

fn unreadable(path: &Path, reason: impl std::fmt::Display) -> Error {
    ErrorKind::Invalid.because(format!("cannot read {}: {reason}", path.display()))
}

fn read(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path).map_err(|error| unreadable(path, error))?;
    Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
}

fn authorities(path: &Path) -> Result<RootCerts> {
    let certificates: Vec<_> = ureq::tls::parse_pem(read(path)?.as_bytes())
        .filter_map(|item| if let Ok(PemItem::Certificate(found)) = item { Some(found) } else { None })
        .collect();
    match certificates.is_empty() {
        true => Err(unreadable(path, "it holds no certificate in PEM form")),
        false => Ok(RootCerts::new_with_certs(&certificates)),
    }
}
