//! The top folder of anything that is handed to a test, which the test may break in any way.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::Access;
use crate::error::{Context, if_found};
use crate::remove::{remove_children, remove_or_set_aside};
use crate::stamp::{FileType, Stamp, now};
use crate::{Result, sys};

#[derive(Debug)]
pub(super) struct Folder {
    pub path: PathBuf,
    /// How it was when it was last restored.
    pub known: Option<Stamp>,
    /// While it has this stamp, it is empty and needs no repair.
    pristine: Option<Stamp>,
}

impl Folder {
    pub fn new(path: &Path) -> Result<Self> {
        Ok(Self { path: std::path::absolute(path).doing("open", path)?, known: None, pristine: None })
    }

    /// One system call.
    pub fn is_pristine(&self) -> bool {
        cfg!(unix)
            && self.pristine.is_some_and(|pristine| Stamp::at(&self.path).is_ok_and(|now| now == pristine))
    }

    /// Makes it the same plain folder as before, or a new one. Leaves its content.
    pub fn restore(&mut self, access: Access) -> io::Result<Stamp> {
        self.pristine = None;
        let found = if_found(Stamp::at(&self.path))?;
        let mut stamp = match found.filter(|found| found.is_same_dir(self.known.as_ref().unwrap_or(found))) {
            Some(stamp) => stamp,
            None => {
                remove_or_set_aside(&self.path)?;
                fs::create_dir_all(&self.path)?;
                self.known = None;
                Stamp::at(&self.path)?
            }
        };
        let mode = access.mode(0o755);
        if self.known != Some(stamp) {
            access.give(&self.path)?;
            if stamp.mode != mode {
                sys::set_mode(&self.path, mode)?;
            }
            sys::strip_attributes(&self.path)?;
            stamp = Stamp::at(&self.path)?;
            self.known = Some(stamp);
        }
        Ok(stamp)
    }

    /// Gives up on the content.
    pub fn replace(&mut self, access: Access) -> Result<()> {
        self.known = None;
        remove_or_set_aside(&self.path)
            .and_then(|()| self.restore(access))
            .doing("replace", &self.path)
            .map(drop)
    }

    pub fn clear(&mut self, access: Access) -> Result<()> {
        if self.is_pristine() {
            return Ok(());
        }
        let started = now();
        match self.restore(access).and_then(|stamp| remove_children(&self.path).map(|()| stamp)) {
            // If anything was removed, the folder will never have this stamp again.
            Ok(stamp) => self.pristine = Some(stamp).filter(|stamp| stamp.settled_by(started)),
            Err(_) => self.replace(access)?,
        }
        Ok(())
    }

    /// Waits for the file system's clock to pass `time`, so that any write from now on alters a stamp.
    pub fn wait_past(&self, time: i64) -> Result<()> {
        let top = Stamp::at(&self.path).doing("check", &self.path)?;
        // The slowest clocks tick every two seconds. Past that, the clock has been set back.
        let deadline = Instant::now() + Duration::from_millis(2500);
        while top.kind == FileType::Dir
            && sys::file_system_time(&self.path, top.mode).doing("touch", &self.path)? <= time
            && Instant::now() < deadline
        {
            std::thread::sleep(Duration::from_micros(250));
        }
        Ok(())
    }
}
