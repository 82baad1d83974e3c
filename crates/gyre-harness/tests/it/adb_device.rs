//! A device that speaks adb's wire protocol. Its shell is a real `sh`, its Android commands are the rig's
//! scripts, and its `/data` is the rig's folder `data`.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::process::Stdio;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use crate::rig::Rig;

const CHUNK: usize = 32 << 10;

/// adb finds a device on port 5555 unasked, as `emulator-5554`, and again after a restart.
pub fn listen(rig: Arc<Rig>, port: u16) {
    let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
    thread::spawn(move || {
        for socket in listener.incoming().take(100).flatten() {
            let rig = rig.clone();
            thread::spawn(move || converse(&rig, socket));
        }
    });
}

#[derive(Clone)]
struct Wire(Arc<Mutex<TcpStream>>);

impl Wire {
    fn send(&self, command: &[u8; 4], first: u32, second: u32, data: &[u8]) -> io::Result<()> {
        let (command, sum) = (u32::from_le_bytes(*command), data.iter().map(|&byte| u32::from(byte)).sum());
        let header = words(&[command, first, second, data.len() as u32, sum, !command]);
        self.0.lock().unwrap().write_all(&[&header, data].concat())
    }
}

fn words(numbers: &[u32]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_le_bytes()).collect()
}

fn read_word(from: &mut impl Read) -> io::Result<u32> {
    Ok(u32::from_le_bytes(read_bytes(from, 4)?.try_into().unwrap()))
}

fn read_bytes(from: &mut impl Read, count: u32) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; count as usize];
    from.read_exact(&mut bytes).map(|()| bytes)
}

fn converse(rig: &Arc<Rig>, mut socket: TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let wire = Wire(Arc::new(Mutex::new(socket.try_clone()?)));
    let mut streams: HashMap<u32, (io::PipeWriter, Sender<()>)> = HashMap::new();
    loop {
        let command = read_bytes(&mut socket, 4)?;
        let [id, _, length, _, _] = [(); 5].map(|()| read_word(&mut socket).unwrap_or(0));
        let data = read_bytes(&mut socket, length)?;
        match &command[..] {
            b"CNXN" => wire.send(b"CNXN", 0x0100_0001, 2 * CHUNK as u32, b"device::features=shell_v2,cmd")?,
            b"OPEN" => {
                let ((input, feed), (acknowledge, acks)) = (io::pipe()?, mpsc::channel());
                streams.insert(id, (feed, acknowledge));
                wire.send(b"OKAY", id, id, b"")?;
                let (rig, out) = (rig.clone(), Stream { wire: wire.clone(), id, acks });
                let service = String::from_utf8(data).unwrap().trim_end_matches('\0').to_owned();
                thread::spawn(move || {
                    serve(&rig, &service, input, &out).and(out.wire.send(b"CLSE", id, id, b""))
                });
            }
            b"WRTE" => {
                wire.send(b"OKAY", id, id, b"")?;
                streams.get_mut(&id).map(|(feed, _)| feed.write_all(&data));
            }
            b"OKAY" => drop(streams.get(&id).map(|(_, acknowledge)| acknowledge.send(()))),
            _ => drop(streams.remove(&id)),
        }
    }
}

struct Stream {
    wire: Wire,
    id: u32,
    acks: Receiver<()>,
}

impl Stream {
    fn send(&self, parts: &[&[u8]]) -> io::Result<()> {
        parts.concat().chunks(CHUNK).try_for_each(|chunk| {
            self.wire.send(b"WRTE", self.id, self.id, chunk)?;
            self.acks.recv().map_err(io::Error::other)
        })
    }
}

fn serve(rig: &Rig, service: &str, input: io::PipeReader, out: &Stream) -> io::Result<()> {
    let (kind, line) = service.split_once(':').unwrap();
    let mut calls = fs::File::options().create(true).append(true).open(rig.path("calls"))?;
    calls.write_all(format!("{}\n", if line.is_empty() { kind } else { line }).as_bytes())?;
    let mut shell = rig.command("sh -c");
    shell.arg(line.replace("/data/", &format!("{}/", rig.path("data").display())));
    match kind {
        "sync" => sync(rig, input, out),
        "reboot" => {
            out.wire.send(b"CLSE", out.id, out.id, b"")?;
            out.wire.0.lock().unwrap().shutdown(Shutdown::Both)
        }
        "exec" => out.send(&[&shell.stdin(input).output()?.stdout]),
        _ => {
            let output = shell.stdin(Stdio::null()).output()?;
            let code = vec![output.status.code().unwrap_or(1) as u8];
            let packets = [(1, output.stdout), (2, output.stderr), (3, code)];
            let framed = packets.map(|(id, data)| [vec![id], words(&[data.len() as u32]), data].concat());
            out.send(&[&framed.concat()])
        }
    }
}

fn sync(rig: &Rig, mut input: io::PipeReader, out: &Stream) -> io::Result<()> {
    let facts = |path: &std::path::Path| {
        words(&path.metadata().map_or([0; 3], |file| [file.mode(), file.len() as u32, file.mtime() as u32]))
    };
    let sized = |data: &[u8]| [&words(&[data.len() as u32]), data].concat();
    loop {
        let (request, length) = (read_bytes(&mut input, 4)?, read_word(&mut input)?);
        let name = String::from_utf8(read_bytes(&mut input, length)?).unwrap();
        let name = name.split(',').next().unwrap().trim_start_matches('/');
        let path = rig.path(name);
        match &request[..] {
            b"STAT" => out.send(&[b"STAT", &facts(&path)])?,
            b"LIST" => {
                for entry in fs::read_dir(path)?.flatten() {
                    out.send(&[
                        b"DENT",
                        &facts(&entry.path()),
                        &sized(entry.file_name().as_encoded_bytes()),
                    ])?;
                }
                out.send(&[b"DONE", &[0; 16]])?;
            }
            b"RECV" if name.contains("private") => out.send(&[b"FAIL", &sized(b"Permission denied")])?,
            b"RECV" => out.send(&[b"DATA", &sized(&fs::read(path)?), b"DONE", &[0; 4]])?,
            b"SEND" => {
                let mut content = Vec::new();
                while let (b"DATA", length) = (&read_bytes(&mut input, 4)?[..], read_word(&mut input)?) {
                    content.extend(read_bytes(&mut input, length)?);
                }
                rig.write(name, content);
                out.send(&[b"OKAY", &[0; 4]])?;
            }
            _ => return Ok(()),
        }
    }
}
