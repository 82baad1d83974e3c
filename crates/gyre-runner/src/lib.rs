//! Runs the tests inside an app, and reports by XHarness's channels. See `docs/test-runner.md`.
//!
//! ```
//! #[gyre_runner::test]
//! fn adds() {
//!     assert_eq!(1 + 1, 2);
//! }
//!
//! use gyre_runner::{Filter, Registered};
//! let report = gyre_runner::run(&mut Registered::new(), &Filter::default(), &mut |line| println!("{line}"));
//! assert!(report.has_passed());
//! ```

pub mod android;
pub mod apple;
mod filter;
mod registered;
mod report;
#[cfg(target_family = "wasm")]
pub mod wasm;
mod xml;

pub use filter::Filter;
pub use gyre_runner_macros::test;
pub use registered::Registered;
pub use report::{Outcome, Record, Report, Runner, TestInfo, run};
pub use xml::Format;
#[doc(hidden)]
pub use {
    inventory,
    registered::{Test, TestResult},
};

/// The script that runs a WebAssembly suite, in Node or in a page. Save it beside the module.
pub const JAVASCRIPT_HOST: &str = include_str!("host.js");
