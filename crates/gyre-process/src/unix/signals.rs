//! The helper blocks every signal, so that only SIGKILL can end it, and lets SIGCHLD in while it waits.

use std::{mem, os::fd::RawFd, ptr, time::Duration};

/// Blocks all signals and gives them their default actions, which commands inherit.
pub(super) fn take_control() {
    extern "C" fn wake(_signal: libc::c_int) {}

    // SAFETY: zeroes are a valid `sigaction` that means the default action, and `wake` does nothing.
    unsafe {
        libc::sigprocmask(libc::SIG_SETMASK, &all(), ptr::null_mut());
        let mut action: libc::sigaction = mem::zeroed();
        for signal in 1..=64 {
            // The C library refuses to touch its own two signals, yet its `posix_spawn` leaves them ignored.
            #[cfg(target_os = "linux")]
            libc::syscall(libc::SYS_rt_sigaction, signal as libc::c_long, &action, 0usize, 8usize);
            #[cfg(not(target_os = "linux"))]
            libc::sigaction(signal, &action, ptr::null_mut());
        }
        action.sa_sigaction = wake as *const () as libc::sighandler_t;
        action.sa_flags = libc::SA_NOCLDSTOP;
        libc::sigaction(libc::SIGCHLD, &action, ptr::null_mut());
    }
}

/// Safe to call between `fork` and `exec`.
pub(super) fn unblock_all() {
    // SAFETY: the set is initialised before it is used.
    unsafe {
        let mut none = mem::zeroed();
        libc::sigemptyset(&mut none);
        libc::sigprocmask(libc::SIG_SETMASK, &none, ptr::null_mut());
    }
}

/// Waits until a child ends, a descriptor can be read or time is up. Says which descriptors can be read.
pub(super) fn wait<const N: usize>(descriptors: [Option<RawFd>; N], limit: Duration) -> [bool; N] {
    let limit = limit.min(Duration::from_secs(3600));
    // SAFETY: all structures are initialised, and the helper's few descriptors are far below FD_SETSIZE.
    unsafe {
        let mut timeout: libc::timespec = mem::zeroed();
        (timeout.tv_sec, timeout.tv_nsec) = (limit.as_secs() as _, limit.subsec_nanos() as _);
        let mut mask = all();
        libc::sigdelset(&mut mask, libc::SIGCHLD);
        let mut readable = mem::zeroed();
        libc::FD_ZERO(&mut readable);
        let mut count = 0;
        for descriptor in descriptors.into_iter().flatten() {
            libc::FD_SET(descriptor, &mut readable);
            count = count.max(descriptor + 1);
        }
        let ready = libc::pselect(count, &mut readable, ptr::null_mut(), ptr::null_mut(), &timeout, &mask);
        descriptors.map(|descriptor| ready > 0 && descriptor.is_some_and(|it| libc::FD_ISSET(it, &readable)))
    }
}

fn all() -> libc::sigset_t {
    // SAFETY: `sigfillset` initialises the set.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigfillset(&mut set);
        set
    }
}
