//! Streams a 200 MB file of each format, beside Python's `ElementTree`. Linux only, for the peak memory.
//!
//! `cargo bench -p gyre-results [-- FILE...]`

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use gyre_results::{Detail, Format, Outcome, Report, TestCase, stream, write};

const FILE_BYTES: usize = 200_000_000;
const SAMPLE_CASES: usize = 10_000;
const PYTHON: &str = "import sys, time, xml.etree.ElementTree as tree
start = time.perf_counter()
parsed = tree.parse(sys.argv[1])
print(time.perf_counter() - start, open('/proc/self/status').read(), flush=True)
import os; os._exit(0)";

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|it| it != "--bench").collect();
    match &arguments[..] {
        [flag, path] if flag == "--measure" => measure_here(path),
        [] => {
            let file = tempfile::NamedTempFile::new().unwrap();
            for format in Format::ALL {
                let mut sample = Vec::new();
                write(format, &report(SAMPLE_CASES), &mut sample).unwrap();
                write(format, &report(FILE_BYTES * SAMPLE_CASES / sample.len()), file.reopen().unwrap())
                    .unwrap();
                compare(format.name(), file.path());
                file.as_file().set_len(0).unwrap();
            }
        }
        paths => paths.iter().for_each(|path| compare(path, path.as_ref())),
    }
}

/// One test in fifty fails, and one in fifty is skipped.
fn report(cases: usize) -> Report {
    let case = |index: usize| {
        let class = format!("Rocket.Guidance.Tests.Trajectory{}Tests", index / 40);
        let outcome = [Outcome::Failed, Outcome::Skipped].get(index % 50).copied().unwrap_or(Outcome::Passed);
        let detail = || Detail {
            message: format!("Assert.Equal() Failure\nExpected: <{index}>\nActual: \"none\""),
            stack: format!("   at {class}.Converges(Int32 step) in /src/Trajectory.cs:line 42\n").repeat(8),
            output: "stage separated\n".repeat(10),
            ..Detail::default()
        };
        TestCase {
            name: format!("{class}.ConvergesWithinTolerance(step: {index})"),
            display_name: None,
            class: Some(class.as_str().into()),
            assembly: Some("Rocket.Guidance.Tests".into()),
            outcome,
            seconds: (index % 977) as f64 / 1000.0,
            detail: (outcome != Outcome::Passed).then(|| Box::new(detail())),
        }
    };
    Report { cases: (0..cases).map(case).collect(), ..Report::default() }
}

fn measure_here(path: &str) {
    let start = Instant::now();
    let summary = stream(File::open(path).unwrap(), |case| drop(std::hint::black_box(case)));
    assert!(summary.defect.is_none() && summary.counts.total() > 0, "{summary:?}");
    println!("{} {}", start.elapsed().as_secs_f64(), fs::read_to_string("/proc/self/status").unwrap());
}

/// The seconds and peak MiB that a child reports of itself.
fn measure(command: &mut Command) -> (f64, f64) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout).unwrap();
    let first_number = |text: &str| text.split_whitespace().next().unwrap().parse::<f64>().unwrap();
    (first_number(&text), first_number(text.split_once("VmHWM:").unwrap().1) / 1024.0)
}

fn compare(label: &str, path: &Path) {
    let (seconds, memory) =
        measure(Command::new(std::env::current_exe().unwrap()).arg("--measure").arg(path));
    let (python_seconds, python_memory) = measure(Command::new("python3").args(["-c", PYTHON]).arg(path));
    println!(
        "{label:7} {} MB: {seconds:.2} s, {memory:.0} MiB; ElementTree {python_seconds:.2} s, {python_memory:.0} MiB; \
         {:.1} times as fast in 1/{:.0} of the memory",
        fs::metadata(path).unwrap().len() / 1_000_000,
        python_seconds / seconds,
        python_memory / memory,
    );
}
