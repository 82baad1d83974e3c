//! Servers and their agents, each with a disk of its own, and the faults that befall them.

use std::fs::File;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use gyre_api::{Client, ClientOptions, FarmApi};

use super::network::{self, Disk, Host, shell};
use super::services::Services;
use crate::support::{Running, Sandbox, eventually};

pub const AGENTS: usize = 3;
const GYRE: &str = env!("CARGO_BIN_EXE_gyre");
const TOKEN: &str = "the-fault-tests-admin-token";
const LEASE: Duration = Duration::from_secs(2);
const SERVER_PORT: u16 = 7420;
const RELAY_PORT: u16 = 7419;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Size {
    /// One server, on SQLite and a folder.
    Single,
    /// Two, behind the relay, on PostgreSQL and S3.
    ScaledOut,
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    KillAgent,
    KillServer,
    PauseAgent,
    Partition,
    CutUpload,
    FillAgentDisk,
    FillServerDisk,
    CorruptCache,
    RestartDatabase,
    BucketOutage,
}

impl Size {
    pub fn faults(self) -> Vec<Fault> {
        use Fault::*;
        let mut faults = vec![
            KillAgent,
            KillServer,
            PauseAgent,
            Partition,
            CutUpload,
            FillAgentDisk,
            FillServerDisk,
            CorruptCache,
        ];
        if self == Self::ScaledOut {
            faults.extend([RestartDatabase, BucketOutage]);
        }
        faults
    }
}

struct Machine {
    process: Running,
    host: Host,
    disk: Disk,
}

pub struct Cluster {
    agents: Vec<Machine>,
    servers: Vec<(Running, Disk)>,
    services: Option<Services>,
    cut_next_upload: Arc<AtomicBool>,
    sandbox: Sandbox,
}

/// Processes log to a file outside their disk, so that a full disk or pipe does not stop them.
fn start(command: &mut Command, disk: &Disk) -> Running {
    let log = File::options().create(true).append(true).open(format!("{}.log", disk.0)).unwrap();
    Running::adopt(
        command
            .env("GYRE_HOME", &disk.0)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(log)
            .spawn()
            .unwrap(),
    )
}

fn start_server(number: usize, disk: &Disk, services: Option<&Services>) -> Running {
    let (listen, lease) =
        (format!("0.0.0.0:{}", usize::from(SERVER_PORT) + number), LEASE.as_secs().to_string());
    let mut command = Command::new(GYRE);
    command.args(["server", "--listen", &listen, "--lease", &lease]).env("GYRE_ADMIN_TOKEN", TOKEN);
    services.inspect(|services| services.configure(&mut command));
    start(&mut command, disk)
}

/// The last agent goes straight to the first server, and the others through the relay.
fn start_agent(number: usize, host: &mut Host, disk: &Disk) -> Running {
    let server =
        format!("http://{}:{}", host.hub(), if number + 1 == AGENTS { SERVER_PORT } else { RELAY_PORT });
    let mut command = host.command(GYRE);
    command.args(["agent", "--queue", "farm", "--slots", "2", "--min-free", "20MiB"]);
    start(command.env("GYRE_SERVER", server).env("GYRE_TOKEN", TOKEN).env("NO_PROXY", "*"), disk)
}

pub fn client() -> Client {
    Client::new(&format!("http://127.0.0.1:{RELAY_PORT}"), Some(TOKEN.into()), ClientOptions::default())
        .unwrap()
}

impl Cluster {
    pub fn start(size: Size) -> Self {
        network::isolate();
        let sandbox = Sandbox::new();
        let services = (size == Size::ScaledOut).then(Services::start);
        let server = |number| {
            let disk = Disk::at(&sandbox.path(&format!("server{number}")));
            (start_server(number, &disk, services.as_ref()), disk)
        };
        let servers: Vec<_> = (0..if services.is_some() { 2 } else { 1 }).map(server).collect();
        let cut_next_upload = network::relay(RELAY_PORT, (SERVER_PORT..).take(servers.len()).collect());
        let machine = |number| {
            let (mut host, disk) = (Host::new(number), Disk::at(&sandbox.path(&format!("agent{number}"))));
            Machine { process: start_agent(number, &mut host, &disk), host, disk }
        };
        let agents = (0..AGENTS).map(machine).collect();
        eventually("the agents", || client().agents().is_ok_and(|agents| agents.len() == AGENTS));
        Self { agents, servers, services, cut_next_upload, sandbox }
    }

    /// Returns once the fault has been mended. `spell` is how long one lasts that need not outlast a lease.
    pub fn suffer(&mut self, fault: Fault, number: usize, spell: Duration) {
        let Machine { process, host, disk } = &mut self.agents[number];
        assert!(
            process.child().try_wait().unwrap().is_none(),
            "{}",
            self.sandbox.read(&format!("agent{number}.log"))
        );
        let server_number = number % self.servers.len();
        let ((server, server_disk), services) = (&mut self.servers[server_number], self.services.as_ref());
        match fault {
            Fault::KillAgent => {
                kill(process);
                sleep(spell);
                *process = start_agent(number, host, disk);
            }
            Fault::KillServer => {
                kill(server);
                sleep(spell);
                *server = start_server(server_number, server_disk, services);
            }
            Fault::PauseAgent => {
                process.signal("STOP");
                sleep(LEASE + LEASE / 2);
                process.signal("CONT");
            }
            Fault::Partition => {
                host.cut_off();
                sleep(LEASE / 2 + spell);
                host.reconnect();
            }
            Fault::CutUpload => self.cut_next_upload.store(true, Ordering::SeqCst),
            Fault::FillAgentDisk | Fault::FillServerDisk => {
                let disk = if matches!(fault, Fault::FillAgentDisk) { &*disk } else { &*server_disk };
                disk.fill();
                sleep(LEASE);
                disk.free();
            }
            Fault::RestartDatabase => services.unwrap().restart_postgres(),
            Fault::BucketOutage => services.unwrap().cut_off_bucket(LEASE + spell),
            Fault::CorruptCache => shell(&format!(
                "find '{}/agent-cache/blobs' -type f 2>/dev/null | while read -r blob; do
                     printf corrupt | dd of=\"$blob\" conv=notrunc,nocreat 2>/dev/null || true
                 done",
                disk.0
            )),
        }
    }
}

fn kill(process: &mut Running) {
    process.child().kill().unwrap();
    process.child().wait().unwrap();
}
