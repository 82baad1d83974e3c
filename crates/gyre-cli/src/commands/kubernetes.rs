//! `gyre kubernetes`.

use std::path::PathBuf;
use std::time::Duration;

use gyre_api::ErrorKind;
use gyre_kubernetes::{Access, Cluster, Controller};

use crate::connection::Server;
use crate::daemon::LogArgs;
use crate::failure::{Exit, Failure, Result};
use crate::interrupt;

#[derive(clap::Args)]
pub struct Control {
    /// The gyre/fleet label of the pod templates, and the name of the Secret for the agents' tokens
    #[arg(long, value_name = "NAME")]
    fleet: String,
    /// The Kubernetes API server [default: that of the pod in which this runs]
    #[arg(long, value_name = "URL", requires = "namespace")]
    api: Option<String>,
    /// Holds the bearer token for --api
    #[arg(long, value_name = "FILE", requires = "api")]
    api_token_file: Option<PathBuf>,
    /// The certificates to trust for --api, in PEM
    #[arg(long, value_name = "FILE", requires = "api")]
    api_ca_cert: Option<PathBuf>,
    /// [default: that of the pod in which this runs]
    #[arg(long)]
    namespace: Option<String>,
    /// The pause between two looks at the queues and the pods
    #[arg(long, value_name = "SECONDS", default_value_t = 2, value_parser = clap::value_parser!(u64).range(1..=3600))]
    interval: u64,
    #[command(flatten)]
    log: LogArgs,
}

impl Control {
    pub fn run(self, json: bool) -> Result {
        let server = Server::from_environment().filter(|server| server.token.is_some()).ok_or_else(|| {
            Failure::bad_input("the controller needs a server and an admin token")
                .help("set GYRE_SERVER and GYRE_TOKEN")
        })?;
        let cluster = Cluster::new(self.access()?)?;
        let mut controller = Controller::new(Box::new(server.client()?), cluster, self.fleet)?;
        self.log.start(json);
        interrupt::answer_with([Box::new(stop) as _]);
        let mut last_error = None;
        loop {
            match controller.round() {
                Ok(()) => last_error = None,
                Err(error) if error.kind != ErrorKind::Unavailable => return Err(error.into()),
                Err(error) if last_error.as_ref() == Some(&error.message) => {}
                Err(error) => {
                    tracing::warn!(%error, "trying again");
                    last_error = Some(error.message);
                }
            }
            std::thread::sleep(Duration::from_secs(self.interval));
        }
    }

    fn access(&self) -> Result<Access> {
        if let Some((url, namespace)) = self.api.clone().zip(self.namespace.clone()) {
            let (token_file, ca_cert) = (self.api_token_file.clone(), self.api_ca_cert.clone());
            return Ok(Access { url, namespace, token_file, ca_cert });
        }
        let own = Access::in_cluster()?.ok_or_else(|| {
            Failure::bad_input("this is not a Kubernetes pod")
                .help("name the cluster with --api, --api-token-file, --api-ca-cert and --namespace")
        })?;
        Ok(Access { namespace: self.namespace.clone().unwrap_or(own.namespace), ..own })
    }
}

/// A round can be cut short anywhere.
fn stop() {
    std::process::exit(Exit::Passed as i32)
}
