//! PostgreSQL and MinIO, inside the test's own network.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use super::network::shell;
use crate::support::repository;

pub struct Services {
    rig: Child,
    variables: HashMap<String, String>,
}

impl Services {
    /// They run until their command's input ends.
    pub fn start() -> Self {
        let mut command = Command::new("bash");
        command.arg(repository().join(".ci/services")).args([
            "sh",
            "-c",
            "env | grep ^GYRE_TEST_; echo; cat",
        ]);
        let mut rig = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(rig.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let variables =
            lines.map_while(|line| line.split_once('=').map(|(name, value)| (name.into(), value.into())));
        Self { variables: variables.collect(), rig }
    }

    pub fn configure(&self, server: &mut Command) {
        server
            .env("GYRE_DATABASE", &self.variables["GYRE_TEST_POSTGRES"])
            .env("GYRE_STORAGE", &self.variables["GYRE_TEST_S3"]);
    }

    /// It is stopped as by a crash, and recovers from its log.
    pub fn restart_postgres(&self) {
        let (programs, data) =
            (&self.variables["GYRE_TEST_POSTGRES_BIN"], &self.variables["GYRE_TEST_POSTGRES_DATA"]);
        shell(&format!(
            "cd '{data}'; setpriv --reuid=nobody --regid=nogroup --clear-groups \\
             '{programs}/pg_ctl' -D '{data}' -l '{data}.log' -w -m immediate restart >/dev/null"
        ));
    }

    pub fn cut_off_bucket(&self, spell: Duration) {
        let port =
            self.variables["GYRE_TEST_S3"].split("127.0.0.1:").nth(1).unwrap().split('&').next().unwrap();
        shell(&format!(
            "nft 'add table inet outage
                  add chain inet outage in {{ type filter hook input priority 0; }}
                  add rule inet outage in tcp dport {port} drop'"
        ));
        std::thread::sleep(spell);
        shell("nft delete table inet outage");
    }
}

impl Drop for Services {
    fn drop(&mut self) {
        let _ = self.rig.wait();
    }
}
