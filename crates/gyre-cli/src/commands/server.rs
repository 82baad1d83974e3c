//! `gyre server`.

use std::path::PathBuf;

use gyre_server::{Config, LogFormat, Secret, Shutdown, Tls};

use crate::daemon::{self, LogArgs};
use crate::failure::{Exit, Result};
use crate::home::Home;
use crate::interrupt;

/// Where a server's farm is.
#[derive(clap::Args)]
pub struct DataArgs {
    /// A TOML file of the server's settings, which the flags override
    #[arg(long, env = "GYRE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// A path, or a sqlite: or postgres:// URL [default: farm.db in GYRE_HOME]
    #[arg(long, env = "GYRE_DATABASE", hide_env_values = true, value_name = "URL")]
    database: Option<String>,
    /// A path, or a file://, s3://, gs:// or az:// URL [default: store in GYRE_HOME]
    #[arg(long, env = "GYRE_STORAGE", hide_env_values = true, value_name = "URL")]
    storage: Option<String>,
}

impl DataArgs {
    pub fn config(self) -> Result<Config> {
        let file = self.config.as_deref().map(Config::read).transpose()?.unwrap_or_default();
        Ok(Config {
            database: self.database.map(Into::into).or(file.database),
            storage: self.storage.map(Into::into).or(file.storage),
            ..file
        })
    }
}

#[derive(clap::Args)]
pub struct Serve {
    #[command(flatten)]
    data: DataArgs,
    /// [default: 127.0.0.1:7420]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// An agent that is silent for this long loses its items [default: 60]
    #[arg(long, value_name = "SECONDS")]
    lease: Option<f64>,
    /// Finished jobs are removed after this long [default: 90]
    #[arg(long, value_name = "DAYS")]
    keep_days: Option<f64>,
    /// The certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    #[command(flatten)]
    log: LogArgs,
}

impl Serve {
    pub fn run(self, json: bool) -> Result {
        // SAFETY: no thread has been started yet.
        let admin_token = unsafe { daemon::take_secret(c"GYRE_ADMIN_TOKEN") }.map(Secret);
        let file = self.data.config()?;
        let config = Config {
            listen: self.listen.unwrap_or(file.listen),
            lease_seconds: self.lease.unwrap_or(file.lease_seconds),
            keep_days: self.keep_days.unwrap_or(file.keep_days),
            log_format: if json { LogFormat::Json } else { file.log_format },
            tls: self.tls_cert.zip(self.tls_key).map(|(cert, key)| Tls { cert, key }).or(file.tls),
            admin_token,
            ..file
        };
        self.log.start(config.log_format == LogFormat::Json);
        let shutdown = Shutdown::new();
        let signalled = shutdown.clone();
        interrupt::answer_with([Box::new(move || {
            tracing::info!("shutting down");
            signalled.cancel();
        }) as _]);
        gyre_server::serve(&config, &Home::open()?.0, shutdown)?;
        Ok(Exit::Passed)
    }
}
