//! The farm that a command speaks to: a server, or the one in `GYRE_HOME`.

use std::sync::Arc;

use gyre_api::{Client, ClientOptions, ContentScope, FarmApi};
use gyre_blobs::{Digest, Store};
use gyre_farm::Farm;
use gyre_plan::Sending;
use uuid::Uuid;

use crate::failure::Result;
use crate::home::Home;

#[derive(Clone, Debug)]
pub struct Server {
    pub url: String,
    pub token: Option<String>,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

impl Server {
    pub fn from_environment() -> Option<Self> {
        Some(Self { url: variable("GYRE_SERVER")?, token: variable("GYRE_TOKEN") })
    }

    pub fn client(self) -> Result<Client> {
        let options =
            ClientOptions { ca_cert: variable("GYRE_CA_CERT").map(Into::into), ..Default::default() };
        Ok(Client::new(&self.url, self.token, options)?)
    }

    /// Each token goes only to the server that it was given for.
    pub fn for_spec(sending: &Sending) -> Option<Self> {
        let Some(server) = Self::from_environment() else {
            return Some(Self { url: sending.server.clone()?, token: sending.token.clone() });
        };
        let is_same = sending
            .server
            .as_ref()
            .is_none_or(|url| url.trim_end_matches('/') == server.url.trim_end_matches('/'));
        Some(Self { token: server.token.or(sending.token.clone().filter(|_| is_same)), ..server })
    }
}

pub struct Connection {
    pub farm: Arc<dyn FarmApi>,
    pub home: Home,
    /// The same farm, if it is in this process.
    pub local: Option<Arc<Farm>>,
    /// How to start a command that reaches this farm again.
    pub program: String,
    url: Option<String>,
}

impl Connection {
    pub fn open() -> Result<Self> {
        Self::to(Server::from_environment())
    }

    pub fn to(server: Option<Server>) -> Result<Self> {
        let home = Home::open()?;
        let url = server.as_ref().map(|server| server.url.as_str());
        let program = match url == Server::from_environment().as_ref().map(|server| server.url.as_str()) {
            true => "gyre".to_owned(),
            false => format!(
                "GYRE_SERVER={} gyre",
                crate::output::text::argument(&gyre_blobs::redact_url(url.unwrap_or_default()))
            ),
        };
        let Some(server) = server else {
            let options = gyre_farm::Options { local: true, ..gyre_farm::Options::new(home.database()) };
            let farm = Arc::new(Farm::open(options, home.store()?)?);
            return Ok(Self { farm: farm.clone(), home, local: Some(farm), program, url: None });
        };
        crate::daemon::show_warnings();
        Ok(Self {
            url: Some(server.url.clone()),
            farm: Arc::new(server.client()?),
            home,
            local: None,
            program,
        })
    }

    pub fn for_monitor(&self) -> gyre_monitor::Farm {
        gyre_monitor::Farm { api: self.farm.clone(), url: self.url.clone() }
    }

    /// Where content is on this machine.
    pub fn store(&self, sender: bool) -> Result<Store> {
        self.local.as_ref().map_or_else(|| self.home.cache(sender), |farm| Ok(farm.store().clone()))
    }

    /// A store that has all of one of the job's trees.
    pub fn fetch(&self, job: Uuid, tree: Digest) -> Result<Store> {
        let store = self.store(false)?;
        if let Some(remote) = self.farm.content(ContentScope::Tree { job, tree }) {
            store.pull(&*remote, tree)?;
        }
        Ok(store)
    }
}
