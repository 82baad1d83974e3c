//! Names for the ways in which a process dies.

use crate::Shell;

/// Signals whose numbers are the same on Linux, macOS and the BSDs.
const COMMON_SIGNALS: &[(i32, &str)] = &[
    (1, "SIGHUP"),
    (2, "SIGINT"),
    (3, "SIGQUIT"),
    (4, "SIGILL"),
    (5, "SIGTRAP"),
    (6, "SIGABRT"),
    (8, "SIGFPE"),
    (9, "SIGKILL"),
    (11, "SIGSEGV"),
    (13, "SIGPIPE"),
    (14, "SIGALRM"),
    (15, "SIGTERM"),
    (24, "SIGXCPU"),
    (25, "SIGXFSZ"),
    (26, "SIGVTALRM"),
    (27, "SIGPROF"),
];

#[cfg(unix)]
const LOCAL_SIGNALS: &[(i32, &str)] = &[
    (libc::SIGBUS, "SIGBUS"),
    (libc::SIGUSR1, "SIGUSR1"),
    (libc::SIGUSR2, "SIGUSR2"),
    (libc::SIGSYS, "SIGSYS"),
    (libc::SIGIO, "SIGIO"),
];
#[cfg(not(unix))]
const LOCAL_SIGNALS: &[(i32, &str)] = &[];

const WINDOWS_CRASHES: &[(u32, &str)] = &[
    (0x8000_0002, "STATUS_DATATYPE_MISALIGNMENT"),
    (0x8000_0003, "STATUS_BREAKPOINT"),
    (0x8013_1506, "COR_E_EXECUTIONENGINE"),
    (0x8013_1623, "COR_E_FAILFAST"),
    (0xC000_0005, "STATUS_ACCESS_VIOLATION"),
    (0xC000_0006, "STATUS_IN_PAGE_ERROR"),
    (0xC000_0017, "STATUS_NO_MEMORY"),
    (0xC000_001D, "STATUS_ILLEGAL_INSTRUCTION"),
    (0xC000_007B, "STATUS_INVALID_IMAGE_FORMAT"),
    (0xC000_008E, "STATUS_FLOAT_DIVIDE_BY_ZERO"),
    (0xC000_0094, "STATUS_INTEGER_DIVIDE_BY_ZERO"),
    (0xC000_0095, "STATUS_INTEGER_OVERFLOW"),
    (0xC000_0096, "STATUS_PRIVILEGED_INSTRUCTION"),
    (0xC000_00FD, "STATUS_STACK_OVERFLOW"),
    (0xC000_0135, "STATUS_DLL_NOT_FOUND"),
    (0xC000_0139, "STATUS_ENTRYPOINT_NOT_FOUND"),
    (0xC000_013A, "STATUS_CONTROL_C_EXIT"),
    (0xC000_0142, "STATUS_DLL_INIT_FAILED"),
    (0xC000_0374, "STATUS_HEAP_CORRUPTION"),
    (0xC000_0409, "STATUS_STACK_BUFFER_OVERRUN"),
    (0xC000_0420, "STATUS_ASSERTION_FAILURE"),
    (0xC000_0602, "STATUS_FAIL_FAST_EXCEPTION"),
    (0xE043_4352, "unhandled .NET exception"),
    (0xE06D_7363, "unhandled C++ exception"),
];

/// The name of a signal of this machine that ends a process, such as `SIGSEGV`.
pub fn signal_name(signal: i32) -> Option<&'static str> {
    COMMON_SIGNALS.iter().chain(LOCAL_SIGNALS).find(|(number, _)| *number == signal).map(|(_, name)| *name)
}

/// The crash that an exit code stands for: a signal where a POSIX shell reports 128 plus its number,
/// or a Windows exception. A program is free to exit with such a code for reasons of its own.
pub fn crash_name(shell: Shell, exit_code: i32) -> Option<&'static str> {
    match shell {
        Shell::Posix => signal_name(exit_code.checked_sub(128)?),
        Shell::Cmd => {
            let status = exit_code.cast_unsigned();
            WINDOWS_CRASHES.iter().find(|(code, _)| *code == status).map(|(_, name)| *name)
        }
    }
}
