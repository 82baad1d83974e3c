//! Settings, and the first start.

use std::fs;

use gyre_api::{ErrorKind, FarmApi};
use gyre_server::{ADMIN_TOKEN_FILE, Config, Secret, Server};
use tempfile::TempDir;

use crate::rig::{ADMIN, Rig, refusal};

#[test]
fn the_first_start_makes_a_private_token_and_later_ones_keep_it() {
    let mut rig = Rig::with(|config| config.admin_token = None);
    let token = fs::read_to_string(rig.home().join(ADMIN_TOKEN_FILE)).unwrap();
    #[cfg(unix)]
    for name in [ADMIN_TOKEN_FILE, "farm.db", "farm.db-wal"] {
        assert_eq!(
            std::os::unix::fs::MetadataExt::mode(&fs::metadata(rig.home().join(name)).unwrap()) & 0o777,
            0o600
        );
    }
    rig.stop();
    assert!(!String::from_utf8_lossy(&fs::read(rig.home().join("farm.db")).unwrap()).contains(token.trim()));
    rig.config.admin_token = Some(Secret(ADMIN.to_owned()));
    rig.start();
    assert_eq!(refusal(rig.admin().tokens()), ErrorKind::Unauthenticated);

    // With the last admin gone, a restart lets the operator back in.
    rig.client(Some(&token)).revoke_token("admin").unwrap();
    rig.stop();
    rig.start();
    assert_eq!(rig.admin().tokens().unwrap().len(), 1);
}

fn open(dir: &TempDir, text: &str) -> gyre_api::Result<Server> {
    let path = dir.path().join("server.toml");
    fs::write(&path, format!("\u{feff}listen = '127.0.0.1:0'\r\n{text}")).unwrap();
    Server::open(&Config::read(&path)?, &dir.path().join("home"))
}

#[test]
fn places_are_paths_or_urls() {
    let dir = TempDir::new().unwrap();
    open(
        &dir,
        &format!("database = 'sqlite:db/a%20b.db?mode=rwc'\nstorage = 'file://{}/c'", dir.path().display()),
    )
    .unwrap();
    assert!(dir.path().join("db/a b.db").is_file() && dir.path().join("c/blobs").is_dir());
    assert!(Config::default().listen.starts_with("127.0.0.1:"));
}

#[test]
fn bad_settings_are_named_and_passwords_are_not() {
    for (text, says) in [
        ("database = 'mysql://me:secret@db.test/gyre'", "cannot be at mysql://"),
        ("database = 'postgres://me:secret@127.0.0.1:port/gyre'", "the database URL is unusable"),
        ("storage = 'ftp://bucket'", "cannot be at ftp://"),
        ("storage = 's3://me:secret@bucket'", "with any keys as parameters"),
        ("storage = 's3://bucket?endpoint=http://127.0.0.1:1&pass=secret'", "cannot have the parameter pass"),
        ("database = 'sqlite::memory:'", "on a disk"),
        ("data_base = 'postgres://me:secret@db.test'", "line 2: unknown field `data_base`"),
        ("lease_seconds = nan", "lease"),
        ("keep_days = -1", "zero or more days"),
        ("[limits]\ncalls = 0", "at least 1"),
    ] {
        let error = open(&TempDir::new().unwrap(), text).err().unwrap();
        assert!(error.message.contains(says) && !error.message.contains("secret"), "{error}");
    }
}
