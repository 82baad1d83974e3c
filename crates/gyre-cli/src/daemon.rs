//! What `gyre server` and `gyre agent` share: a log, and tokens that work items must not find.

use std::ffi::CStr;

use tracing::level_filters::LevelFilter;

#[derive(clap::Args)]
pub struct LogArgs {
    /// error, warn, info or debug
    #[arg(long, env = "GYRE_LOG", value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
}

/// Lets a command say that it is waiting out a server's absence.
pub fn show_warnings() {
    let logger =
        tracing_subscriber::fmt().with_max_level(tracing::Level::WARN).with_target(false).without_time();
    let _ = logger.with_writer(std::io::stderr).log_internal_errors(false).try_init();
}

impl LogArgs {
    /// Logs to stderr from now on.
    pub fn start(&self, json: bool) {
        let logger = tracing_subscriber::fmt().with_max_level(self.log_level).with_target(false);
        let logger = logger.with_writer(std::io::stderr).log_internal_errors(false);
        if json { logger.json().flatten_event(true).init() } else { logger.init() }
    }
}

/// Takes a token out of this process's environment, and out of the sight of other processes of the same user.
///
/// # Safety
///
/// No other thread may be running.
pub unsafe fn take_secret(name: &CStr) -> Option<String> {
    let text = name.to_string_lossy();
    let secret = std::env::var_os(&*text).map(|value| value.to_string_lossy().trim().to_owned());
    #[cfg(unix)]
    // SAFETY: no other thread uses the environment, and `getenv` gives null or a string in writable memory.
    unsafe {
        // `/proc/PID/environ` and `ps e` show the block that the process started with, whatever is unset later.
        let value = libc::getenv(name.as_ptr());
        if !value.is_null() {
            value.write_bytes(0, libc::strlen(value));
        }
    }
    // SAFETY: no other thread uses the environment.
    unsafe { std::env::remove_var(&*text) };
    #[cfg(target_os = "linux")]
    // SAFETY: this only sets a flag of the process, which keeps its memory from debuggers and `/proc`.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong);
    }
    secret.filter(|secret| !secret.is_empty())
}
