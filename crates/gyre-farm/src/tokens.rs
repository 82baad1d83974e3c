//! Tokens, of which only a hash is stored. They are long and random, so a fast hash is enough.

use gyre_api::token::{Grant, NewToken, TokenInfo};
use gyre_api::{ErrorKind, Result};
use gyre_digest::Digest;
use uuid::Uuid;

use crate::agents::Agent;
use crate::db::{Durability, Json, params};
use crate::{Farm, queues};

const MAX_NAME_BYTES: usize = 200;

fn hash(secret: &str) -> Digest {
    Digest(blake3::derive_key("gyre token, format 1", secret.as_bytes()))
}

pub fn new_secret() -> Result<String> {
    let mut random = [0; 24];
    getrandom::fill(&mut random).map_err(|error| ErrorKind::Unavailable.because(error))?;
    Ok(format!("gyre_{}", hex::encode(random)))
}

impl Farm {
    /// What a token allows, or `None` if it is unknown or revoked.
    pub fn authenticate(&self, secret: &str) -> Result<Option<Grant>> {
        let sql = "SELECT rights FROM tokens WHERE hash = ?1 AND rights IS NOT NULL";
        Ok(self
            .database
            .read(|tx| tx.optional::<Json<Grant>>(sql, params![hash(secret)]))?
            .map(|grant| grant.0))
    }

    /// Adds a token whose secret the caller chose.
    pub fn add_token(&self, grant: &Grant, secret: String) -> Result<NewToken> {
        if grant.name.is_empty() || grant.name.len() > MAX_NAME_BYTES || grant.name.contains(char::is_control)
        {
            let message = format!("a token's name has 1 to {MAX_NAME_BYTES} bytes and no control characters");
            return Err(ErrorKind::Invalid.because(message));
        }
        let queues =
            grant.queues.iter().map(|name| Ok(queues::plain_queue(name)?.key())).collect::<Result<_>>()?;
        let info = TokenInfo { grant: Grant { queues, ..grant.clone() }, created_at: gyre_api::now() };
        let added = self.database.write(Durability::Full, |tx| {
            tx.optional::<String>(
                "INSERT INTO tokens (name, hash, rights, created_at) VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO NOTHING RETURNING name",
                params![grant.name, hash(&secret), Json(&info.grant), info.created_at],
            )
        })?;
        let taken = || ErrorKind::Conflict.because(format!("there is already a token named {}", grant.name));
        added.map(|_| NewToken { info, token: secret }).ok_or_else(taken)
    }

    pub(crate) fn list_tokens(&self) -> Result<Vec<TokenInfo>> {
        self.database.read(|tx| {
            tx.map(
                "SELECT rights, created_at FROM tokens WHERE rights IS NOT NULL ORDER BY name",
                params![],
                |row| Ok(TokenInfo { grant: row.take::<Json<_>>()?.0, created_at: row.take()? }),
            )
        })
    }

    pub fn is_revoked(&self, secret: &str) -> Result<bool> {
        let sql = "SELECT count(*) FROM tokens WHERE hash = ?1 AND rights IS NULL";
        self.database.read(|tx| tx.one(sql, params![hash(secret)]))
    }

    /// Its hash stays, so that it can never be added again. Its name is free for another.
    pub(crate) fn remove_token(&self, name: &str) -> Result<()> {
        self.transact(Durability::Full, |books| {
            let sql = "UPDATE tokens SET name = ?2, rights = NULL WHERE name = ?1 AND rights IS NOT NULL RETURNING name";
            if books.tx.optional::<String>(sql, params![name, Uuid::new_v4()])?.is_none() {
                return Err(ErrorKind::NotFound.because(format!("there is no token named {name}")));
            }
            for id in books.tx.all("SELECT id FROM agents WHERE owner = ?1 AND online = 1 ORDER BY id", params![name])? {
                if let Some(mut agent) = Agent::with_id(books.tx, id)? {
                    self.take_offline(books, &mut agent, "lost its token")?;
                }
            }
            Ok(())
        })
    }
}
