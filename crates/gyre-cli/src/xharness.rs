//! The `xharness` program.

fn main() -> std::process::ExitCode {
    gyre_process::warden_entry();
    gyre_harness::main(std::env::args_os().skip(1))
}
