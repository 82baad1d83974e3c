//! The way by which a TestRunner's results come: a socket in either direction, or a file.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, TcpListener, TcpStream};
use std::path::Path;
use std::time::{Duration, Instant};

use super::Job;
use super::target::{Form, numbers};
use crate::exit::{Code, Context, Result, bail};
use crate::options::{COVERAGE, Kind, Opt, opt};
use crate::process::{self, Call, Child};
use crate::{files, results};

pub const CHANNEL: Opt = opt(
    "communication-channel",
    Kind::Choice(&["Network", "UsbTunnel"]),
    "For hardware before OS 18 (UsbTunnel)",
);
const JARGONS: &[&str] =
    &["xUnit", "NUnitV2", "NUnitV3", "TouchUnit", "TouchUnit_NUnitV2", "TouchUnit_NUnitV3", "Trx"];
pub const JARGON: Opt = opt("xml-jargon|xj", Kind::Choice(JARGONS), "The format to ask the app for (xUnit)");
pub const METHOD: Opt = opt("method|m", Kind::Text, "Run only this test; may be repeated");
pub const CLASS: Opt = opt("class|c", Kind::Text, "Run only this class; may be repeated");

/// A connection that carries less only looks for the host.
const PROBE_BYTES: usize = 16;
const DIAL_PAUSE: Duration = Duration::from_millis(100);
/// A tunnel takes any connection, and closes it at once if the app is not listening.
const TUNNEL_PROOF: Duration = Duration::from_secs(1);
const FIRST_OS_WITH_FILES: u32 = 18;

enum Way {
    File,
    Listener(TcpListener),
    Tunnel { port: u16, process: Box<Child>, dialled: Instant },
}

struct Connection {
    stream: TcpStream,
    /// What has come so far, while it could still be a probe.
    held: Option<Vec<u8>>,
}

pub struct Channel {
    way: Way,
    connections: Vec<Connection>,
    raw: File,
    pub variables: Vec<(String, String)>,
    pub has_connected: bool,
    /// When the connection that carried results was closed.
    pub closed: Option<Instant>,
}

impl Channel {
    pub fn open(job: &Job, raw: &Path) -> Result<Self> {
        let (args, device) = (job.args, &job.device);
        let mut variables = Vec::new();
        let mut set = |name: &str, value: &str| variables.push((format!("NUNIT_{name}"), value.to_owned()));
        set("AUTOEXIT", "true");
        set("ENABLE_XML_OUTPUT", "true");
        set("XML_VERSION", args.text(JARGON).unwrap_or(JARGONS[0]));
        if args.has(METHOD) || args.has(CLASS) {
            set("RUN_ALL", "false");
        }
        // Despite their names, these list what to run.
        for (name, option) in [("SKIPPED_METHODS", METHOD), ("SKIPPED_CLASSES", CLASS)] {
            args.has(option).then(|| set(name, &args.all(option).collect::<Vec<_>>().join(",")));
        }
        if args.has(COVERAGE) {
            set("ENABLE_COVERAGE", "true");
            set("COVERAGE_OUTPUT_PATH", results::COVERAGE_FILE_NAME);
        }
        let way = if numbers(&device.version).first() >= Some(&FIRST_OS_WITH_FILES) {
            Way::File
        } else if device.form == Form::Device && args.text(CHANNEL) != Some("Network") {
            let port = process::free_port()?;
            set("HOSTNAME", "127.0.0.1");
            set("HOSTPORT", &port.to_string());
            variables.push(("USE_TCP_TUNNEL".into(), "true".into()));
            Way::Tunnel { port, process: tunnel(job, port)?.into(), dialled: Instant::now() }
        } else {
            let is_local = device.form != Form::Device;
            let listener = TcpListener::bind((if is_local { "127.0.0.1" } else { "0.0.0.0" }, 0));
            let listener = listener.cannot("listen for results")?;
            listener.set_nonblocking(true).cannot("listen for results")?;
            set("HOSTNAME", &if is_local { "127.0.0.1".into() } else { own_addresses()? });
            set("HOSTPORT", &listener.local_addr().cannot("listen for results")?.port().to_string());
            Way::Listener(listener)
        };
        let raw = files::create(raw)?;
        Ok(Self { way, connections: Vec::new(), raw, variables, has_connected: false, closed: None })
    }

    pub fn is_file(&self) -> bool {
        matches!(self.way, Way::File)
    }

    pub fn is_receiving(&self) -> bool {
        !self.connections.is_empty() && self.has_connected
    }

    /// Takes what has arrived, and never waits.
    pub fn pump(&mut self) -> Result {
        let fresh = match &mut self.way {
            Way::File => None,
            Way::Listener(listener) => listener.accept().ok().map(|(stream, _)| stream),
            Way::Tunnel { port, process, dialled } => {
                let ending = process.poll(Duration::ZERO, &mut |line| debug!("[TCP tunnel] {line}"))?;
                let is_wanted = self.connections.is_empty() && self.closed.is_none();
                if let Some(ending) = ending.filter(|_| is_wanted) {
                    bail!(TCP_CONNECTION_FAILED, "The USB tunnel {}", process::describe(&ending));
                }
                self.has_connected |= !self.connections.is_empty() && dialled.elapsed() > TUNNEL_PROOF;
                (is_wanted && dialled.elapsed() > DIAL_PAUSE).then(|| dial(*port, dialled).ok()).flatten()
            }
        };
        if let Some(stream) = fresh {
            stream.set_nonblocking(true).cannot("receive results")?;
            self.has_connected |= matches!(self.way, Way::Listener(_));
            self.connections.push(Connection { stream, held: Some(Vec::new()) });
        }
        for mut connection in std::mem::take(&mut self.connections) {
            let mut bytes = connection.held.clone().unwrap_or_default();
            let outcome = (&connection.stream).take(16 << 20).read_to_end(&mut bytes);
            let is_open =
                bytes.len() >= 16 << 20 || outcome.is_err_and(|e| e.kind() == ErrorKind::WouldBlock);
            if connection.held.is_some() && bytes.len() < PROBE_BYTES {
                connection.held = Some(bytes);
            } else {
                self.raw.write_all(&bytes).cannot("keep the results")?;
                (connection.held, self.has_connected) = (None, true);
                self.closed = (!is_open).then(Instant::now);
            }
            self.connections.extend(is_open.then_some(connection));
        }
        Ok(())
    }
}

fn dial(port: u16, dialled: &mut Instant) -> io::Result<TcpStream> {
    *dialled = Instant::now();
    let mut stream = TcpStream::connect(("127.0.0.1", port))?;
    stream.write_all(b"ping").map(|()| stream)
}

fn tunnel(job: &Job, port: u16) -> Result<Child> {
    let (ports, udid) = (format!("{port}:{port}"), job.device.udid.as_str());
    let by_mlaunch = job.tools.mlaunch([&format!("--tcp-tunnel={ports}"), "--devname", udid]);
    let by_iproxy = || Some(Call::new(process::locate(&["iproxy"])?).args([&ports, "-u", udid]));
    let Some(call) = by_mlaunch.or_else(by_iproxy) else {
        bail!(
            GENERAL_FAILURE,
            "A USB tunnel needs --mlaunch or iproxy. Or use --communication-channel=Network"
        );
    };
    call.timeout(process::NO_LIMIT).spawn()
}

fn own_addresses() -> Result<String> {
    let listing = Call::new("ifconfig").succeed(Code::TCP_CONNECTION_FAILED)?;
    let address = |line: &str| line.trim().strip_prefix("inet ")?.split(' ').next()?.parse::<IpAddr>().ok();
    let outer = listing.lines().filter_map(address).filter(|address| !address.is_loopback());
    match outer.map(|address| address.to_string()).collect::<Vec<_>>() {
        addresses if addresses.is_empty() => {
            bail!(TCP_CONNECTION_FAILED, "This Mac has no address for the device")
        }
        addresses => Ok(addresses.join(",")),
    }
}
