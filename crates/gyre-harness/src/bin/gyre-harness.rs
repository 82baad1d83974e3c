//! `xharness` without the rest of Gyre, for this crate's tests.

fn main() -> std::process::ExitCode {
    gyre_process::warden_entry();
    gyre_harness::main(std::env::args_os().skip(1))
}
