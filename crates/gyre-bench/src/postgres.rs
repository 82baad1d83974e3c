//! A PostgreSQL server of the benchmark's own, with default settings, and what `pgbench` gets from it.

use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::rig::{Rig, User};

const WAITING: usize = 200_000;
/// Claims one row and adds another, so that as many always wait.
const CLAIM: &str = "WITH next AS (SELECT id FROM bare WHERE state = 'waiting' ORDER BY priority DESC, id LIMIT 1 FOR UPDATE SKIP LOCKED),
    claimed AS (UPDATE bare SET state = 'running', agent = :client_id, lease = now() + interval '1 min'
                FROM next WHERE bare.id = next.id RETURNING priority)
    INSERT INTO bare (priority) SELECT priority FROM claimed";

pub struct Postgres<'a> {
    pub url: String,
    programs: PathBuf,
    /// It refuses to run as root.
    rig: Rig<'a>,
}

impl<'a> Postgres<'a> {
    /// `None` if its programs are not on `PATH`.
    pub fn start(rig: &Rig<'a>) -> Result<Option<Self>> {
        let rig =
            Rig::new(rig.bench, if rustix::process::geteuid().is_root() { User::Nobody } else { User::Own })?;
        let Some(initdb) = rig.find("initdb") else { return Ok(None) };
        let programs = fs::canonicalize(initdb)?.with_file_name("");
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let postgres = Self { url: format!("postgres://gyre@127.0.0.1:{port}/postgres"), programs, rig };
        postgres.run(
            "initdb",
            &["-D", "data", "-U", "gyre", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"],
        )?;
        let options = format!("-h 127.0.0.1 -p {port} -k ''");
        postgres.run("pg_ctl", &["-D", "data", "-l", "log", "-w", "-o", &options, "start"])?;
        Ok(Some(postgres))
    }

    fn run(&self, program: &str, args: &[&str]) -> Result<String> {
        self.rig.run(self.rig.command(self.programs.join(program)).args(args))
    }

    pub fn sql(&self, statement: &str) -> Result<String> {
        self.run("psql", &["-qAtX", "-c", statement, &self.url])
    }

    pub fn bare_claims_per_second(&self, seconds: usize) -> Result<f64> {
        self.sql(&format!(
            "CREATE TABLE bare (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, priority int NOT NULL,
                                state text NOT NULL DEFAULT 'waiting', agent int, lease timestamptz);
             CREATE INDEX ON bare (priority DESC, id) WHERE state = 'waiting';
             INSERT INTO bare (priority) SELECT 0 FROM generate_series(1, {WAITING})"
        ))?;
        self.sql("VACUUM ANALYZE bare")?;
        fs::write(self.rig.path("claim.sql"), CLAIM)?;
        let seconds = seconds.to_string();
        let report = self
            .run("pgbench", &["-n", "-Mprepared", "-c4", "-j2", "-T", &seconds, "-fclaim.sql", &self.url])?;
        self.sql("DROP TABLE bare")?;
        let rate = report.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next());
        Ok(rate.context("pgbench gave no rate")?.parse()?)
    }
}

impl Drop for Postgres<'_> {
    fn drop(&mut self) {
        // Not through the rig, which starts nothing after an interrupt.
        let _ = self
            .rig
            .command(self.programs.join("pg_ctl"))
            .args(["-D", "data", "-mimmediate", "stop"])
            .output();
    }
}
