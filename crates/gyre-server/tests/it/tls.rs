use std::path::Path;

use gyre_api::{Client, ClientOptions, ContentScope, ErrorKind, FarmApi};
use gyre_server::{Config, Server, Tls};
use tempfile::TempDir;

use crate::content::noise;
use crate::rig::{ADMIN, Rig};

fn certify(dir: &Path, name: &str) -> Tls {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let tls = Tls { cert: dir.join(format!("{name}.crt")), key: dir.join(format!("{name}.key")) };
    std::fs::write(&tls.cert, made.cert.pem()).unwrap();
    std::fs::write(&tls.key, made.signing_key.serialize_pem()).unwrap();
    tls
}

#[test]
fn the_client_talks_only_to_a_server_that_it_trusts() {
    let dir = TempDir::new().unwrap();
    let (own, other) = (certify(dir.path(), "own"), certify(dir.path(), "other"));
    let rig = Rig::with(|config| config.tls = Some(own.clone()));
    let trusting = |tls: &Tls| {
        let options = ClientOptions { ca_cert: Some(tls.cert.clone()), ..ClientOptions::default() };
        Client::new(&rig.url, Some(ADMIN.to_owned()), options).unwrap()
    };
    let (farm, tree) = (trusting(&own), rig.tree("file", &noise(1 << 20)));
    assert!(rig.url.starts_with("https://"));
    assert_eq!(farm.tokens().unwrap().len(), 1);
    assert!(rig.store.push(&*farm.content(ContentScope::Upload).unwrap(), &[tree], &[]).unwrap() > 1 << 20);

    let error = trusting(&other).tokens().unwrap_err();
    assert!(error.kind == ErrorKind::Invalid && error.message.contains("cannot trust"), "{error}");
}

#[test]
fn a_key_that_does_not_fit_stops_the_start() {
    let dir = TempDir::new().unwrap();
    let tls = Tls { key: certify(dir.path(), "other").key, ..certify(dir.path(), "own") };
    let config = Config { listen: "127.0.0.1:0".to_owned(), tls: Some(tls), ..Config::default() };
    assert!(Server::open(&config, dir.path()).err().unwrap().message.contains("other.key"));
}
