//! Who is calling, and which queues they reach. What each role may call is in [`crate::routes`].

use axum::http::{HeaderMap, header};
use gyre_api::client::wire::SENDER_HEADER;
use gyre_api::token::{Grant, Role};
use gyre_api::{Error, ErrorKind, Result};
use gyre_core::job::Labels;
use gyre_core::queue::Queue;
use gyre_farm::Farm;
use uuid::Uuid;

/// The property of an anonymous job that holds the hash of its sender's secret.
const SENDER_PROPERTY: &str = "gyre.sender";

pub(crate) enum Caller {
    Token { grant: Grant, secret: String },
    Anonymous { open_queues: Vec<String>, sender: Option<String> },
}

fn needs_token(what: impl std::fmt::Display) -> Error {
    ErrorKind::Unauthenticated.because(format!(
        "a token is needed to {what}: set GYRE_TOKEN with GYRE_SERVER, or HelixAccessToken with HelixBaseUri"
    ))
}

fn grant_of(farm: &Farm, secret: &str) -> Result<Grant> {
    let unknown =
        || ErrorKind::Unauthenticated.because("the server does not know this token, or it was revoked");
    farm.authenticate(secret)?.ok_or_else(unknown)
}

impl Caller {
    pub fn identify(farm: &Farm, headers: &HeaderMap) -> Result<Self> {
        let Some(authorization) = headers.get(header::AUTHORIZATION) else {
            let open_queues = farm.open_queues()?;
            if open_queues.is_empty() {
                return Err(needs_token("use this server"));
            }
            let sender =
                headers.get(SENDER_HEADER).map(|it| gyre_blobs::digest_of(it.as_bytes()).to_string());
            return Ok(Self::Anonymous { open_queues, sender });
        };
        match authorization.to_str().ok().and_then(|text| text.split_once(' ')) {
            Some((scheme, secret)) if scheme.eq_ignore_ascii_case("bearer") => {
                Ok(Self::Token { grant: grant_of(farm, secret.trim())?, secret: secret.trim().to_owned() })
            }
            _ => Err(ErrorKind::Unauthenticated.because("send the token as `Authorization: Bearer TOKEN`")),
        }
    }

    /// Fails if the caller's token has been revoked since the call began.
    pub fn confirm(&self, farm: &Farm) -> Result<()> {
        match self {
            Self::Token { secret, .. } => grant_of(farm, secret).map(drop),
            Self::Anonymous { .. } => Ok(()),
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Token { grant, .. } => &grant.name,
            Self::Anonymous { .. } => "",
        }
    }

    /// `None` without a token.
    pub fn role(&self) -> Option<Role> {
        match self {
            Self::Token { grant, .. } => Some(grant.role),
            Self::Anonymous { .. } => None,
        }
    }

    /// `what` completes "may not ...".
    pub fn refuse(&self, what: impl std::fmt::Display) -> Error {
        match self {
            Self::Token { grant, .. } => {
                let role = format!("{:?}", grant.role).to_lowercase();
                let limit =
                    self.queues().map(|keys| format!(", only for {}", keys.join(", "))).unwrap_or_default();
                ErrorKind::Forbidden
                    .because(format!("the token {} ({role}{limit}) may not {what}", grant.name))
            }
            Self::Anonymous { .. } => needs_token(what),
        }
    }

    /// The keys of the queues that it reaches, or `None` for all of them and for local jobs.
    pub fn queues(&self) -> Option<&[String]> {
        match self {
            Self::Token { grant, .. } => Some(&grant.queues[..]).filter(|queues| !queues.is_empty()),
            Self::Anonymous { open_queues, .. } => Some(open_queues),
        }
    }

    pub fn reaches(&self, queue: &str) -> bool {
        self.queues().is_none_or(|keys| queue.parse().is_ok_and(|queue: Queue| keys.contains(&queue.key())))
    }

    pub fn require_queue(&self, queue: &str) -> Result<()> {
        if self.reaches(queue) { Ok(()) } else { Err(self.refuse(format_args!("use the queue {queue}"))) }
    }

    pub fn reaches_job(&self, farm: &Farm, job: Uuid) -> Result<bool> {
        let Some(keys) = self.queues() else { return Ok(true) };
        Ok(farm.queue_of(job)?.is_some_and(|key| keys.contains(&key)))
    }

    pub fn require_job(&self, farm: &Farm, job: Uuid) -> Result<()> {
        if self.reaches_job(farm, job)? { Ok(()) } else { Err(self.refuse(format_args!("use job {job}"))) }
    }

    /// Whether a token with this grant would reach no queue that the caller does not.
    pub fn covers(&self, grant: &Grant) -> bool {
        self.queues().is_none()
            || (!grant.queues.is_empty() && grant.queues.iter().all(|it| self.reaches(it)))
    }

    /// Marks a job as this anonymous caller's.
    pub fn sign(&self, labels: &mut Labels) {
        if let Self::Anonymous { sender: Some(sender), .. } = self {
            labels.properties.insert(SENDER_PROPERTY.to_owned(), sender.clone());
        }
    }

    /// Whether it may add to or cancel a job that it reaches.
    pub fn may_change(&self, labels: &Labels) -> bool {
        match self {
            Self::Token { .. } => true,
            Self::Anonymous { sender, .. } => {
                sender.is_some() && labels.properties.get(SENDER_PROPERTY) == sender.as_ref()
            }
        }
    }
}
