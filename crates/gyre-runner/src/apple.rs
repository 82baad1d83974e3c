//! The entry point for an app on an Apple platform, which XHarness directs through variables.

use std::io::{self, Read, Write};
use std::net::{IpAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use crate::filter::split;
use crate::{Filter, Format, Report, Runner};

const CONNECT_LIMIT: Duration = Duration::from_secs(5);
const TUNNEL_LIMIT: Duration = Duration::from_secs(60);

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// Runs the tests that the variables and the app's arguments select, and delivers the results.
/// The app should then exit with 0: the results carry the verdict.
pub fn run(runner: &mut dyn Runner) -> io::Result<Report> {
    let mut filter = Filter::from_arguments(env::args().skip(1));
    // Despite their names, these list what to run.
    filter.methods.extend(split(&variable("NUNIT_SKIPPED_METHODS"), ','));
    filter.classes.extend(split(&variable("NUNIT_SKIPPED_CLASSES"), ','));
    let format = match variable("NUNIT_XML_VERSION").as_str() {
        "NUnitV3" | "TouchUnit_NUnitV3" => Format::Nunit3,
        "NUnitV2" | "TouchUnit_NUnitV2" | "TouchUnit" => Format::Nunit2,
        _ => Format::Xunit,
    };
    // Connecting first is what tells the host that the app has launched.
    let socket = variable("NUNIT_HOSTPORT").parse().ok().and_then(|port| {
        let is_tunnelled = variable("USE_TCP_TUNNEL").eq_ignore_ascii_case("true");
        let socket = if is_tunnelled { await_host(port) } else { call_host(port) };
        socket.inspect_err(|cause| println!("No connection to XHarness on port {port}: {cause}")).ok()
    });
    let report = crate::run(runner, &filter, &mut |line| println!("{line}"));
    let xml = report.to_xml(format);
    let delivered = match socket {
        Some(mut socket) => socket.write_all(xml.as_bytes()),
        None => save(&xml),
    };
    println!("{}", report.closing());
    if let Ok(tag) = env::var("RUN_END_TAG").or(env::var("APP_END_TAG")) {
        println!("{tag}");
    }
    delivered.map(|()| report)
}

fn call_host(port: u16) -> io::Result<TcpStream> {
    let mut outcome = Err(io::Error::other("NUNIT_HOSTNAME holds no address"));
    for host in split(&variable("NUNIT_HOSTNAME"), ',').filter_map(|host| host.parse::<IpAddr>().ok()) {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&(host, port).into(), CONNECT_LIMIT));
    }
    outcome
}

fn await_host(port: u16) -> io::Result<TcpStream> {
    let (listener, started) = (TcpListener::bind(("127.0.0.1", port))?, Instant::now());
    listener.set_nonblocking(true)?;
    while started.elapsed() < TUNNEL_LIMIT {
        if let Ok((mut socket, _)) = listener.accept() {
            socket.set_nonblocking(false)?;
            socket.set_read_timeout(Some(CONNECT_LIMIT))?;
            let mut greeting = [0; 4];
            if socket.read_exact(&mut greeting).is_ok() && &greeting == b"ping" {
                return Ok(socket);
            }
        }
        thread::sleep(Duration::from_millis(20));
    }
    Err(io::ErrorKind::TimedOut.into())
}

fn save(xml: &str) -> io::Result<()> {
    let is_cached = cfg!(any(target_os = "tvos", target_os = "watchos", target_os = "visionos"));
    let folder = PathBuf::from(variable("HOME")).join(if is_cached {
        "Library/Caches/Documents"
    } else {
        "Documents"
    });
    fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join("test-results.xml"), xml))
}
