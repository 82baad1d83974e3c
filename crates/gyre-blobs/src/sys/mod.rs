//! The same few functions for each operating system.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub(crate) use unix::*;
#[cfg(windows)]
pub(crate) use windows::*;

/// Differs after each restart of the machine. Where the system cannot tell, each process counts as a restart.
pub(crate) static BOOT: std::sync::LazyLock<[u8; 32]> = std::sync::LazyLock::new(|| {
    let name = boot_name().unwrap_or_else(|| crate::stamp::now().to_le_bytes().into());
    crate::digest_of(&name).0
});

pub(crate) fn create_private_dir(path: &std::path::Path) -> std::io::Result<()> {
    private_dir().recursive(true).create(path)
}
