use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_OMIT};

use crate::stamp::{SECOND, Stamp};

/// The finest step of a file time, in nanoseconds.
pub const TIME_STEP: i64 = 1;

impl From<Metadata> for Stamp {
    fn from(meta: Metadata) -> Self {
        let time = |seconds: i64, nanos| seconds.wrapping_mul(SECOND).wrapping_add(nanos);
        Self {
            kind: meta.file_type().into(),
            identity: (meta.dev(), meta.ino()),
            owner: (meta.uid(), meta.gid()),
            mode: meta.mode() & 0o7777,
            links: meta.nlink(),
            size: meta.len(),
            modified: time(meta.mtime(), meta.mtime_nsec()),
            changed: time(meta.ctime(), meta.ctime_nsec()),
        }
    }
}

#[cfg(not(target_os = "macos"))]
pub fn boot_name() -> Option<Vec<u8>> {
    fs::read("/proc/sys/kernel/random/boot_id").ok()
}

#[cfg(target_os = "macos")]
pub fn boot_name() -> Option<Vec<u8>> {
    let mut name = vec![0u8; 64];
    let mut length = name.len();
    let key = c"kern.bootsessionuuid".as_ptr();
    // SAFETY: `name` has room for `length` bytes, and no new value is passed.
    let status =
        unsafe { libc::sysctlbyname(key, name.as_mut_ptr().cast(), &mut length, std::ptr::null_mut(), 0) };
    (status == 0).then_some(name)
}

pub fn is_mine(stamp: &Stamp) -> bool {
    stamp.owner.0 == rustix::process::geteuid().as_raw()
}

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

pub fn set_file_mode(file: &File, mode: u32) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(mode))
}

pub fn set_owner(path: &Path, uid: u32, gid: u32) -> io::Result<()> {
    std::os::unix::fs::lchown(path, Some(uid), Some(gid))
}

pub fn set_modified(path: &Path, time: i64) -> io::Result<()> {
    let times = Timestamps {
        last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        last_modification: Timespec { tv_sec: time / SECOND, tv_nsec: (time % SECOND) as _ },
    };
    Ok(rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}

/// The time that the file system of `dir` gives to a change made now.
pub fn file_system_time(dir: &Path, mode: u32) -> io::Result<i64> {
    set_mode(dir, mode)?;
    Ok(Stamp::at(dir)?.changed)
}

pub fn symlink(target: &str, path: &Path, _is_dir: bool) -> io::Result<()> {
    std::os::unix::fs::symlink(target, path)
}

pub fn remove_file(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
}

pub fn private_dir() -> fs::DirBuilder {
    let mut builder = fs::DirBuilder::new();
    builder.mode(0o700);
    builder
}

/// Neither follows a link nor waits on a FIFO.
pub fn open_plain(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)
}

pub fn sync_file(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

pub fn sync_dir(path: &Path) -> io::Result<()> {
    sync_file(path)
}

pub fn free_bytes(path: &Path) -> io::Result<u64> {
    let stats = rustix::fs::statvfs(path)?;
    Ok(stats.f_bavail.saturating_mul(stats.f_frsize))
}

/// Starts writing to the disk, so that a later sync has less to wait for.
#[cfg(target_os = "linux")]
pub fn start_writing(file: &File) {
    use std::os::fd::AsRawFd;
    // SAFETY: the descriptor is open, and the call touches no memory of ours.
    unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
}

#[cfg(not(target_os = "linux"))]
pub fn start_writing(_: &File) {}

#[cfg(target_os = "linux")]
pub fn unmount(path: &Path) -> io::Result<()> {
    use rustix::mount::UnmountFlags;
    Ok(rustix::mount::unmount(path, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW)?)
}

#[cfg(not(target_os = "linux"))]
pub fn unmount(_: &Path) -> io::Result<()> {
    Err(io::ErrorKind::ResourceBusy.into())
}

/// Removes the access lists and user attributes that a test may have put on a folder.
#[cfg(target_os = "linux")]
pub fn strip_attributes(dir: &Path) -> io::Result<()> {
    let mut names = [0; 4096];
    let length = match rustix::fs::llistxattr(dir, &mut names[..]) {
        Err(rustix::io::Errno::NOTSUP) => 0,
        other => other?,
    };
    for name in names[..length].split(|byte| *byte == 0) {
        if name.starts_with(b"user.") || name.starts_with(b"system.posix_acl") {
            rustix::fs::lremovexattr(dir, name)?;
        }
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
pub fn strip_attributes(_: &Path) -> io::Result<()> {
    Ok(())
}

/// Options for a file that no other user can open, and so cannot lock.
pub fn private_file() -> fs::OpenOptions {
    let mut options = File::options();
    options.mode(0o600);
    options
}

pub fn allocated(meta: &Metadata) -> u64 {
    meta.blocks() * 512
}
