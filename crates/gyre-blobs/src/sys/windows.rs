use std::fs::{self, File, Metadata};
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::ptr::null_mut;
use std::time::{Duration, UNIX_EPOCH};

use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_OPEN_REPARSE_POINT, FILE_WRITE_ATTRIBUTES, GetDiskFreeSpaceExW,
};
use windows_sys::Win32::System::SystemInformation::GetTickCount64;

use crate::stamp::{MILLISECOND, SECOND, Stamp, nanos, now};

/// The finest step of a file time, in nanoseconds.
pub const TIME_STEP: i64 = 100;

impl From<Metadata> for Stamp {
    fn from(meta: Metadata) -> Self {
        let modified = meta.modified().map_or(0, nanos);
        Self {
            kind: meta.file_type().into(),
            identity: (meta.file_attributes().into(), meta.creation_time()),
            owner: (0, 0),
            mode: if meta.is_dir() { 0o755 } else { 0o644 },
            links: 1,
            size: meta.len(),
            modified,
            changed: modified,
        }
    }
}

/// The time of the boot, roughly. A clock that is adjusted looks like a restart, which only costs a check.
pub fn boot_name() -> Option<Vec<u8>> {
    // SAFETY: the call has no preconditions.
    let uptime = unsafe { GetTickCount64() } as i64 * MILLISECOND;
    Some(((now() - uptime) / (8 * SECOND)).to_le_bytes().into())
}

/// Owners are not compared here, so no file counts as ours to move.
pub fn is_mine(_: &Stamp) -> bool {
    false
}

pub fn set_mode(_: &Path, _: u32) -> io::Result<()> {
    Ok(())
}

pub fn set_file_mode(_: &File, _: u32) -> io::Result<()> {
    Ok(())
}

pub fn set_owner(_: &Path, _: u32, _: u32) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn set_modified(path: &Path, time: i64) -> io::Result<()> {
    let file = File::options().access_mode(FILE_WRITE_ATTRIBUTES).open(path)?;
    file.set_modified(UNIX_EPOCH + Duration::from_nanos(time as u64))
}

/// A time no later than the one that a change made now would get.
pub fn file_system_time(_: &Path, _: u32) -> io::Result<i64> {
    Ok(now() - 20 * MILLISECOND)
}

pub fn symlink(target: &str, path: &Path, is_dir: bool) -> io::Result<()> {
    let target = target.replace('/', "\\");
    if is_dir {
        std::os::windows::fs::symlink_dir(target, path)
    } else {
        std::os::windows::fs::symlink_file(target, path)
    }
}

pub fn remove_file(path: &Path) -> io::Result<()> {
    if fs::symlink_metadata(path)?.file_type().is_symlink_dir() {
        fs::remove_dir(path)
    } else {
        fs::remove_file(path)
    }
}

pub fn private_dir() -> fs::DirBuilder {
    fs::DirBuilder::new()
}

pub fn open_plain(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(FILE_FLAG_OPEN_REPARSE_POINT).open(path)
}

pub fn sync_file(path: &Path) -> io::Result<()> {
    File::options().write(true).open(path)?.sync_all()
}

/// NTFS commits a file's name when the file is flushed.
pub fn sync_dir(_: &Path) -> io::Result<()> {
    Ok(())
}

pub fn free_bytes(path: &Path) -> io::Result<u64> {
    let path: Vec<u16> = path.as_os_str().encode_wide().chain([0]).collect();
    let mut free = 0;
    // SAFETY: `path` ends in a zero, and the other results are optional.
    match unsafe { GetDiskFreeSpaceExW(path.as_ptr(), &mut free, null_mut(), null_mut()) } {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(free),
    }
}

pub fn start_writing(_: &File) {}

pub fn unmount(_: &Path) -> io::Result<()> {
    Err(io::ErrorKind::ResourceBusy.into())
}

pub fn strip_attributes(_: &Path) -> io::Result<()> {
    Ok(())
}

pub fn private_file() -> fs::OpenOptions {
    File::options()
}

pub fn allocated(meta: &Metadata) -> u64 {
    crate::stamp::on_disk(meta.len())
}
