//! Serves a farm over HTTP. `docs/server.md` is the operator's manual and `docs/api.md` the caller's.

mod app;
mod bucket;
mod caller;
mod config;
mod data;
mod error;
mod first_token;
mod gate;
mod helix;
mod housekeeping;
mod listener;
mod openapi;
mod routes;
mod stats;
mod tls;

use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use gyre_api::Result;
use gyre_farm::Farm;
use tokio_rustls::TlsAcceptor;

pub use config::{Config, Limits, LogFormat, Place, Secret, Tls};
pub use data::copy_farm;
pub use first_token::ADMIN_TOKEN_FILE;
/// Cancel it, from any thread, to stop a server.
pub use tokio_util::sync::CancellationToken as Shutdown;

use app::App;

/// Runs a server until `shutdown`. Says on stderr where it listens.
pub fn serve(config: &Config, home: &Path, shutdown: Shutdown) -> Result<()> {
    let server = Server::open(config, home)?;
    match config.log_format {
        LogFormat::Text => eprintln!("gyre server listening on {}", server.url()),
        LogFormat::Json => eprintln!("{}", serde_json::json!({"message": "listening", "url": server.url()})),
    }
    server.run(shutdown)
}

/// A server that has its port and its farm, and does not answer yet.
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
    farm: Farm,
    limits: Limits,
}

impl Server {
    pub fn open(config: &Config, home: &Path) -> Result<Self> {
        config.check()?;
        let tls = config.tls.as_ref().map(tls::acceptor).transpose()?;
        let listener = listener::bind(&config.listen)?;
        let address = listener.local_addr()?;
        if tls.is_none() && !address.ip().is_loopback() {
            tracing::warn!(
                "there is no TLS, so tokens cross the network in the clear unless a proxy adds it"
            );
        }
        let farm = data::open_farm(config, home)?;
        first_token::ensure(&farm, config.admin_token.as_ref(), home)?;
        Ok(Self { listener, address, tls, farm, limits: config.limits })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// Answers until `shutdown`, and then for as long as it takes to finish the calls that have begun.
    pub fn run(self, shutdown: Shutdown) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .max_blocking_threads(App::most_threads(&self.limits))
            .enable_all()
            .build()?;
        self.farm.renew_leases(gyre_api::now())?;
        let app = Arc::new(App::new(self.farm, self.limits, shutdown));
        runtime.spawn(housekeeping::keep_deadlines(app.clone()));
        runtime.spawn(housekeeping::collect_garbage(app.clone()));
        runtime.spawn(housekeeping::tidy(app.clone()));
        let served = runtime.block_on(listener::run(self.listener, self.tls, app));
        // Whatever is still at work, such as a collection, is safe to cut short.
        runtime.shutdown_timeout(Duration::from_secs(1));
        Ok(served?)
    }
}
