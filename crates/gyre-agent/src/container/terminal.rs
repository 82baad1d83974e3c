//! Connects this process's input and output to a command in a container.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Read, Write};
use std::net::Shutdown;

use serde_json::Value;

use super::engine::{Attachment, Frame};
use super::instance::Container;

/// Returns the command's exit code.
pub(super) fn converse(container: &Container, argv: &[OsString]) -> io::Result<i32> {
    let terminal =
        (io::stdin().is_terminal() && io::stdout().is_terminal()).then(RawMode::enter).transpose()?;
    let command = container.add_command(argv, true, terminal.is_some())?;
    let mut stream = container.connect_to(&command, terminal.is_some())?;
    let mut input = stream.get_ref().try_clone()?;
    std::thread::Builder::new().spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut input);
        input.shutdown(Shutdown::Write)
    })?;
    let show = |bytes: &[u8]| io::stdout().write_all(bytes).and_then(|()| io::stdout().flush());
    if let Some(terminal) = &terminal {
        let (mut buffer, mut told) = ([0; 8 << 10], None);
        while let count @ 1.. = stream.read(&mut buffer)? {
            if let Some((rows, columns)) = terminal.size().filter(|&size| told.replace(size) != Some(size)) {
                // The shell is of use at any size.
                let _ = container
                    .engine()
                    .call(&format!("POST /exec/{command}/resize?h={rows}&w={columns}"), &Value::Null);
            }
            show(&buffer[..count])?;
        }
    } else {
        for frame in &Attachment::new(stream)?.frames {
            match frame {
                Frame::Stdout(bytes) => show(&bytes)?,
                Frame::Stderr(bytes) => io::stderr().write_all(&bytes)?,
            }
        }
    }
    container.exit_code(&command)
}

/// While this lives, keys go straight through, for the container's terminal to interpret.
struct RawMode(#[cfg(unix)] rustix::termios::Termios);

#[cfg(unix)]
impl RawMode {
    fn enter() -> io::Result<Self> {
        let before = rustix::termios::tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        rustix::termios::tcsetattr(io::stdin(), rustix::termios::OptionalActions::Now, &raw)?;
        Ok(Self(before))
    }

    fn size(&self) -> Option<(u16, u16)> {
        rustix::termios::tcgetwinsize(io::stdout()).ok().map(|size| (size.ws_row, size.ws_col))
    }
}

#[cfg(unix)]
impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = rustix::termios::tcsetattr(io::stdin(), rustix::termios::OptionalActions::Now, &self.0);
    }
}

#[cfg(not(unix))]
impl RawMode {
    fn enter() -> io::Result<Self> {
        Ok(Self())
    }

    fn size(&self) -> Option<(u16, u16)> {
        None
    }
}
