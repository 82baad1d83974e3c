#[cfg(target_os = "linux")]
mod evidence;
mod log;
#[cfg(unix)]
mod posix_scripts;
mod rig;
#[cfg(unix)]
mod starting;
#[cfg(target_os = "linux")]
mod trees;
#[cfg(windows)]
mod windows;
