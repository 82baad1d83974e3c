//! The server's certificate.

use std::path::Path;
use std::sync::Arc;

use gyre_api::{Error, ErrorKind, Result};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use crate::Tls;

pub(crate) fn acceptor(Tls { cert, key }: &Tls) -> Result<TlsAcceptor> {
    let chain = CertificateDer::pem_file_iter(cert).and_then(Iterator::collect).map_err(unreadable(cert))?;
    let secret = PrivateKeyDer::from_pem_file(key).map_err(unreadable(key))?;
    let config = rustls::ServerConfig::builder_with_provider(gyre_api::client::cryptography())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret))
        .map_err(|error| {
            let (cert, key) = (cert.display(), key.display());
            ErrorKind::Invalid
                .because(format!("cannot use the certificate {cert} with the key {key}: {error}"))
        })?;
    Ok(Arc::new(config).into())
}

fn unreadable(path: &Path) -> impl Fn(pem::Error) -> Error {
    move |error| ErrorKind::Invalid.because(format!("cannot read {} as PEM: {error}", path.display()))
}
