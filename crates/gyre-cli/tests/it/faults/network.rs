//! Hosts in namespaces of the test's own, and the ways to break what connects them.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::{Running, eventually};

/// A cut lets this much of an upload through.
const BYTES_BEFORE_CUT: usize = 20_000;

#[track_caller]
pub fn shell(script: &str) {
    assert!(Command::new("sh").args(["-ec", script]).status().unwrap().success(), "{script}");
}

/// Gives this thread, and the threads and processes that it starts, a network and mounts of their own.
pub fn isolate() {
    // SAFETY: the call takes no pointers, and changes only the calling thread's namespaces.
    assert_eq!(unsafe { libc::unshare(libc::CLONE_NEWNET | libc::CLONE_NEWNS) }, 0);
    shell("mount --make-rprivate /; ip link set lo up");
}

/// A small file system that can be filled.
pub struct Disk(pub String);

impl Disk {
    pub fn at(path: &Path) -> Self {
        let path = path.display().to_string();
        shell(&format!("mkdir -p '{path}'; mount -t tmpfs -o size=400m tmpfs '{path}'"));
        Self(path)
    }

    pub fn fill(&self) {
        shell(&format!("cat /dev/zero >'{}/filler' 2>/dev/null || true", self.0));
    }

    pub fn free(&self) {
        shell(&format!("rm '{}/filler'", self.0));
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new("umount").args(["-l", &self.0]).status();
    }
}

/// A machine with one link, to the test's own namespace.
pub struct Host {
    number: usize,
    holder: Running,
}

impl Host {
    pub fn new(number: usize) -> Self {
        let mut holder = Running::of(Command::new("unshare").args(["--net", "sleep", "3600"]));
        let pid = holder.child().id();
        eventually("a namespace", || {
            std::fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name == "sleep\n")
        });
        shell(&format!(
            "ip link add host{number} type veth peer name uplink netns {pid}
             ip address add 10.77.{number}.1/24 dev host{number}; ip link set host{number} up
             nsenter -t {pid} -n sh -ec 'ip address add 10.77.{number}.2/24 dev uplink; ip link set uplink up'"
        ));
        Self { number, holder }
    }

    /// The test's own address, as this host sees it.
    pub fn hub(&self) -> String {
        format!("10.77.{}.1", self.number)
    }

    pub fn command(&mut self, program: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["-t", &self.holder.child().id().to_string(), "-n", program]);
        command
    }

    /// Packets vanish without a word.
    pub fn cut_off(&self) {
        shell(&format!(
            "nft 'add table inet partition
                  add chain inet partition in {{ type filter hook input priority 0; }}
                  add rule inet partition in iifname host{} drop'",
            self.number
        ));
    }

    pub fn reconnect(&self) {
        shell("nft delete table inet partition");
    }
}

/// Forwards `port` to each of the servers' in turn, skipping those that are down.
/// While the flag is set, the next large upload is cut, which clears the flag.
pub fn relay(port: u16, server_ports: Vec<u16>) -> Arc<AtomicBool> {
    let listener = TcpListener::bind(("0.0.0.0", port)).unwrap();
    let armed = Arc::new(AtomicBool::new(false));
    let flag = armed.clone();
    std::thread::spawn(move || {
        for (turn, client) in listener.incoming().take(1_000_000).flatten().enumerate() {
            let mut ports =
                server_ports.iter().cycle().skip(turn % server_ports.len()).take(server_ports.len());
            let Some(server) = ports.find_map(|&port| TcpStream::connect(("127.0.0.1", port)).ok()) else {
                continue;
            };
            let (answers, requests) =
                ((server.try_clone().unwrap(), client.try_clone().unwrap()), (client, server));
            for ((from, to), armed) in [(answers, None), (requests, Some(armed.clone()))] {
                std::thread::spawn(move || forward(from, to, armed.as_deref()));
            }
        }
    });
    flag
}

fn forward(mut from: TcpStream, mut to: TcpStream, armed: Option<&AtomicBool>) {
    let _ = to.set_nodelay(true);
    let mut buffer = [0; 2 * BYTES_BEFORE_CUT];
    while let Ok(size @ 1..) = from.read(&mut buffer) {
        let cuts = size > BYTES_BEFORE_CUT && armed.is_some_and(|armed| armed.swap(false, Ordering::SeqCst));
        if to.write_all(&buffer[..if cuts { BYTES_BEFORE_CUT } else { size }]).is_err() || cuts {
            break;
        }
    }
    for stream in [from, to] {
        let _ = stream.shutdown(Shutdown::Both);
    }
}
