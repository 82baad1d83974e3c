//! Reads and writes test result files: JUnit, xUnit, TRX and NUnit. See `docs/results.md`.

mod case;
mod discovery;
mod helix_report;
mod names;
mod read;
mod report;
mod write;
mod xml;

pub use case::{Detail, Outcome, TestCase};
pub use discovery::{is_doubtful_name, is_result_name};
pub use helix_report::{HELIX_REPORT_NAME, read_helix_report};
pub use names::split_arguments;
pub use read::{read, read_file, stream};
pub use report::{Counts, Defect, DefectKind, Format, Report, Summary};
pub use write::{JunitWriter, Mark, Suite, write};
pub use xml::MAX_TEXT_BYTES;
