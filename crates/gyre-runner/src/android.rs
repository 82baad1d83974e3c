//! The entry point for an app's `Instrumentation` class.

use std::collections::HashMap;
use std::path::Path;
use std::{fs, io};

use crate::filter::split;
use crate::{Filter, Format, Runner};

/// Runs the tests that the instrumentation's `arguments` select, and writes their results in `folder`.
///
/// Returns the entries of the bundle for `Instrumentation.finish`.
pub fn run(
    runner: &mut dyn Runner,
    arguments: &HashMap<String, String>,
    folder: &Path,
) -> io::Result<[(&'static str, String); 3]> {
    let argument = |key: &str| arguments.get(key).map(String::as_str);
    let list = |key| split(argument(key).unwrap_or_default(), ' ').collect();
    let mut filter = Filter {
        methods: list("include-method"),
        classes: list("include-class"),
        excluded_methods: list("exclude-method"),
        excluded_classes: list("exclude-class"),
        excluded_categories: Vec::new(),
    };
    let lists = argument("exclude-categories-dir").map(Path::new);
    if let Some(name) = argument("exclude-categories-file") {
        // The files of xUnit's runner name a trait, as in `category=slow`.
        let categories = entries(&lists.unwrap_or(folder).join(name))?;
        let value = |entry: &String| entry.rsplit('=').next().unwrap_or_default().trim().to_owned();
        filter.excluded_categories = categories.iter().map(value).collect();
    }
    for file in lists.map(|lists| fs::read_dir(lists).map_err(at(lists))).transpose()?.into_iter().flatten() {
        let path = file?.path();
        if path.extension() == Some("ignore".as_ref()) {
            filter.excluded_methods.extend(entries(&path)?);
        }
    }
    let report = crate::run(runner, &filter, &mut |line| println!("{line}"));
    let folder = argument("results-file-path").map_or(folder, Path::new);
    let path = folder.join(argument("results-file-name").unwrap_or("TestResults.xml"));
    fs::create_dir_all(folder)
        .and_then(|()| fs::write(&path, report.to_xml(Format::Xunit)))
        .map_err(at(&path))?;
    Ok([
        ("test-results-path", path.display().to_string()),
        ("test-execution-summary", report.summary()),
        ("return-code", u8::from(!report.has_passed()).to_string()),
    ])
}

/// The lines of a list in UTF-8, less comments.
fn entries(path: &Path) -> io::Result<Vec<String>> {
    let text = fs::read_to_string(path).map_err(at(path))?;
    Ok(split(text.trim_start_matches('\u{feff}'), '\n').filter(|line| !line.starts_with('#')).collect())
}

fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
