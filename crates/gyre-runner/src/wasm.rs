//! The entry point for a WebAssembly module, which [`JAVASCRIPT_HOST`](crate::JAVASCRIPT_HOST) runs.
//!
//! A panic is a trap here, and leaves its instance unfit for more. So one instance keeps the report, and the
//! host runs each test in a second one, which it replaces after a trap.

use crate::{Filter, Format, Outcome, Runner, TestInfo};

const PASSED: u32 = 0;
const FAILED: u32 = 1;
const SKIPPED: u32 = 2;

#[link(wasm_import_module = "gyre")]
unsafe extern "C" {
    fn print(text: *const u8, length: usize);
    fn report(text: *const u8, length: usize);
    /// The host holds one text, by which it and the instances pass words to each other.
    fn put(text: *const u8, length: usize);
    safe fn held_length() -> usize;
    fn take(into: *mut u8);
    safe fn run_apart(index: usize) -> u32;
    pub(crate) safe fn seconds() -> f64;
}

unsafe extern "C" {
    /// The linker's function that registers the marked tests.
    safe fn __wasm_call_ctors();
}

fn send(function: unsafe extern "C" fn(*const u8, usize), text: &str) {
    // SAFETY: the host only reads these bytes, and only during the call.
    unsafe { function(text.as_ptr(), text.len()) }
}

fn receive() -> String {
    let mut bytes = vec![0; held_length()];
    // SAFETY: the host writes as many bytes as it has just said.
    unsafe { take(bytes.as_mut_ptr()) };
    String::from_utf8_lossy(&bytes).into_owned()
}

struct Apart(Vec<TestInfo>);

impl Runner for Apart {
    fn tests(&self) -> Vec<TestInfo> {
        self.0.clone()
    }

    fn run(&mut self, index: usize) -> Outcome {
        match run_apart(index) {
            PASSED => Outcome::Passed,
            SKIPPED => Outcome::Skipped(receive()),
            _ => Outcome::Failed(receive()),
        }
    }
}

#[doc(hidden)]
pub fn prepare() {
    __wasm_call_ctors();
    std::panic::set_hook(Box::new(|panic| send(put, &panic.to_string())));
}

#[doc(hidden)]
pub fn run_all(runner: &dyn Runner) -> u32 {
    let filter = Filter::from_arguments(receive().split('\0').map(str::to_owned));
    let outcome = crate::run(&mut Apart(runner.tests()), &filter, &mut |line| send(print, line));
    send(report, &outcome.to_xml(Format::Xunit));
    send(print, &outcome.closing());
    if outcome.has_passed() { PASSED } else { FAILED }
}

#[doc(hidden)]
pub fn run_one(runner: &mut dyn Runner, index: usize) -> u32 {
    let (status, text) = match runner.run(index) {
        Outcome::Passed => return PASSED,
        Outcome::Failed(message) => (FAILED, message),
        Outcome::Skipped(reason) => (SKIPPED, reason),
    };
    send(put, &text);
    status
}

/// Exports what the host calls. The argument makes the [`Runner`].
#[macro_export]
macro_rules! wasm_main {
    ($runner:expr) => {
        #[unsafe(no_mangle)]
        extern "C" fn gyre_prepare() {
            $crate::wasm::prepare()
        }

        #[unsafe(no_mangle)]
        extern "C" fn gyre_run_all() -> u32 {
            $crate::wasm::run_all(&$runner)
        }

        #[unsafe(no_mangle)]
        extern "C" fn gyre_run_one(index: usize) -> u32 {
            $crate::wasm::run_one(&mut $runner, index)
        }
    };
}
