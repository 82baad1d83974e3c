//! The admin token of a farm that has none.

use std::io::Write;
use std::path::Path;

use gyre_api::token::{Grant, Role};
use gyre_api::{ErrorKind, FarmApi, Result};
use gyre_farm::Farm;

use crate::Secret;

/// In the server's home folder.
pub const ADMIN_TOKEN_FILE: &str = "admin-token";
const GUESSABLE_BYTES: usize = 16;

pub(crate) fn ensure(farm: &Farm, chosen: Option<&Secret>, home: &Path) -> Result<()> {
    let chosen = chosen.map(|secret| secret.0.trim()).filter(|secret| !secret.is_empty());
    let grants: Vec<Grant> = farm.tokens()?.into_iter().map(|token| token.grant).collect();
    if grants.iter().any(|grant| grant.role == Role::Admin && grant.queues.is_empty()) {
        if let Some(secret) = chosen
            && farm.authenticate(secret)?.is_none()
        {
            tracing::warn!("GYRE_ADMIN_TOKEN is ignored, since the farm already has another admin token");
        }
        return Ok(());
    }
    let secret = match chosen {
        Some(secret) if !secret.is_ascii() || secret.contains(char::is_control) => {
            return Err(ErrorKind::Invalid.because("GYRE_ADMIN_TOKEN must be one line of ASCII text"));
        }
        Some(secret) if farm.is_revoked(secret)? => {
            tracing::warn!("GYRE_ADMIN_TOKEN is ignored, since it was revoked");
            write_new_secret(home)?
        }
        Some(secret) => secret.to_owned(),
        None => write_new_secret(home)?,
    };
    if secret.len() < GUESSABLE_BYTES {
        tracing::warn!("GYRE_ADMIN_TOKEN is short enough to be guessed");
    }
    let mut name = "admin".to_owned();
    while grants.iter().any(|grant| grant.name == name) {
        name.push('+');
    }
    match farm.add_token(&Grant { name, role: Role::Admin, queues: Vec::new() }, secret.clone()) {
        // Another server started at the same moment.
        Err(error) if error.kind == ErrorKind::Conflict => match farm.authenticate(&secret)? {
            Some(grant) if grant.role != Role::Admin => return Err(error),
            Some(_) => {}
            None => tracing::warn!("this server's admin token is void, since another server made one first"),
        },
        added => drop(added?),
    }
    Ok(())
}

/// The file comes before the database's row, so that a crash cannot leave a token that nobody has.
fn write_new_secret(home: &Path) -> Result<String> {
    let (secret, path) = (gyre_farm::new_secret()?, home.join(ADMIN_TOKEN_FILE));
    let write = || -> std::io::Result<()> {
        std::fs::create_dir_all(home)?;
        // Only its owner can read a temporary file.
        let mut file = tempfile::NamedTempFile::new_in(home)?;
        writeln!(file, "{secret}")?;
        file.persist(&path)?.sync_all()
    };
    write()
        .map_err(|error| ErrorKind::Invalid.because(format!("cannot write {}: {error}", path.display())))?;
    tracing::warn!("made an admin token, and wrote it to {}", path.display());
    Ok(secret)
}
