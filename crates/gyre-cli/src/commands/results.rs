use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use gyre_core::ledger::TestCounts;
use gyre_core::verdict::Verdict;
use gyre_results::{Counts, Detail, Format, Outcome, Report, Summary, TestCase};
use serde::Serialize;

use crate::failure::{Exit, Failure, Result};
use crate::output::{self, text};

const FAILURES_SHOWN: u64 = 50;

#[derive(clap::Args)]
pub struct Results {
    /// xUnit, JUnit, TRX or NUnit files
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print them as one file of this format: junit, xunit, nunit2, nunit3 or trx
    #[arg(long, value_name = "FORMAT", conflicts_with = "json", value_parser = format)]
    to: Option<Format>,
}

fn format(name: &str) -> std::result::Result<Format, String> {
    let known = Format::ALL.into_iter().find(|format| format.name().eq_ignore_ascii_case(name));
    known.ok_or_else(|| format!("the formats are {}", Format::ALL.map(Format::name).join(", ")))
}

#[derive(Serialize)]
struct TestView<'a> {
    name: &'a str,
    outcome: Outcome,
    seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    assembly: Option<&'a str>,
    #[serde(flatten)]
    detail: Option<&'a Detail>,
}

/// All the files together.
#[derive(Default, Serialize)]
struct Totals {
    total: u64,
    #[serde(flatten)]
    counts: Counts,
    /// Defects of the files, and failures outside any test.
    problems: Vec<String>,
}

impl Totals {
    fn verdict(&self) -> Verdict {
        gyre_core::verdict::of_results(self.counts.failed, &self.problems)
    }
}

impl Results {
    pub fn run(self, json: bool) -> Result {
        let mut out = output::stdout();
        let totals = match self.to {
            Some(format) => self.convert(format, &mut out)?,
            None if json => self.list(&mut out)?,
            None => self.summarise(&mut out)?,
        };
        out.flush()?;
        Ok(Exit::of(Some(totals.verdict())))
    }

    fn check_files(&self) -> Result<()> {
        self.files.iter().try_for_each(|path| {
            let found = path.metadata().and_then(|found| {
                if found.is_dir() { Err(io::ErrorKind::IsADirectory.into()) } else { Ok(()) }
            });
            found.map_err(|error| Failure::bad_input(format!("cannot read {}: {error}", path.display())))
        })
    }

    fn each_test(&self, mut each: impl FnMut(TestCase) -> io::Result<()>) -> Result<Totals> {
        let mut totals = Totals::default();
        for path in &self.files {
            let mut written = Ok(());
            let summary = File::open(path).map(|file| {
                gyre_results::stream(file, |case| {
                    totals.counts.add(case.outcome);
                    if written.is_ok() {
                        written = each(case);
                    }
                })
            });
            written?;
            let problems = match summary {
                Ok(Summary { defect, errors, .. }) => {
                    defect.iter().map(ToString::to_string).chain(errors).collect()
                }
                Err(error) => vec![format!("cannot be read: {error}")],
            };
            totals.problems.extend(problems.iter().map(|problem| format!("{}: {problem}", path.display())));
        }
        Ok(Totals { total: totals.counts.total(), ..totals })
    }

    fn summarise(&self, out: &mut impl Write) -> Result<Totals> {
        self.check_files()?;
        let mut failures = 0;
        let totals = self.each_test(|case| {
            failures += u64::from(case.outcome == Outcome::Failed);
            if case.outcome != Outcome::Failed || failures > FAILURES_SHOWN {
                return Ok(());
            }
            writeln!(out, "{} {}", console::style("failed").red(), text::line(&case.name))?;
            out.write_all(text::quoted(&case.detail.unwrap_or_default().message, "  | ", 8).as_bytes())
        })?;
        if failures > FAILURES_SHOWN {
            writeln!(out, "… and {} more, which --json lists", failures - FAILURES_SHOWN)?;
        }
        for problem in &totals.problems {
            writeln!(out, "{} {}", console::style("problem").red(), text::quoted(problem, "", 8).trim_end())?;
        }
        let Counts { passed, failed, skipped } = totals.counts;
        let counts = TestCounts { total: totals.total, passed, failed, skipped, ..TestCounts::default() };
        writeln!(out, "{}  {}", text::verdict(Some(totals.verdict())), text::tests(&counts))?;
        Ok(totals)
    }

    /// The tests come before their counts, so that none has to be kept.
    fn list(&self, out: &mut impl Write) -> Result<Totals> {
        self.check_files()?;
        out.write_all(b"{\"tests\":[")?;
        let mut separator = &b""[..];
        let totals = self.each_test(|TestCase { name, assembly, outcome, seconds, detail, .. }| {
            out.write_all(std::mem::replace(&mut separator, b","))?;
            let view = TestView {
                name: &name,
                outcome,
                seconds,
                assembly: assembly.as_deref(),
                detail: detail.as_deref(),
            };
            Ok(serde_json::to_writer(&mut *out, &view)?)
        })?;
        let rest = serde_json::to_string(&totals).map_err(io::Error::from)?;
        writeln!(out, "],\"verdict\":\"{}\",{}", totals.verdict(), &rest[1..])?;
        Ok(totals)
    }

    fn convert(&self, format: Format, out: &mut impl Write) -> Result<Totals> {
        self.check_files()?;
        let mut cases = Vec::new();
        let totals = self.each_test(|case| {
            cases.push(case);
            Ok(())
        })?;
        gyre_results::write(
            format,
            &Report { cases, errors: totals.problems.clone(), ..Report::default() },
            out,
        )?;
        Ok(totals)
    }
}
