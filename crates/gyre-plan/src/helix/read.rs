//! Typed reading of properties and metadata, with errors that point at the line.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use gyre_msbuild::{Item, Project, full_path, parse_boolean, parse_time_span};

use crate::{Location, PlanError};

const DAY_SECONDS: f64 = 86_400.0;

pub(super) fn place(location: &gyre_msbuild::Location) -> Location {
    Location { file: location.file().to_owned(), line: location.line, column: location.column }
}

pub(super) trait Read {
    /// Trimmed, and `None` if that leaves nothing.
    fn text(&self, name: &str) -> Option<String>;
    fn place_of(&self, name: &str) -> Location;
    fn base(&self) -> &Path;

    fn parsed<T>(
        &self,
        name: &str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, PlanError> {
        let refuse = |text: &str| {
            PlanError::new(format!("{name} is `{text}`, not {expected}")).at(self.place_of(name))
        };
        self.text(name).map(|text| parse(&text).ok_or_else(|| refuse(&text))).transpose()
    }

    fn flag(&self, name: &str, default: bool) -> Result<bool, PlanError> {
        Ok(self.parsed(name, "true or false", parse_boolean)?.unwrap_or(default))
    }

    fn number<T: FromStr + Default>(&self, name: &str) -> Result<T, PlanError> {
        Ok(self.parsed(name, "a whole number in range", |text| text.parse().ok())?.unwrap_or_default())
    }

    fn list(&self, name: &str) -> Vec<String> {
        entries(&self.text(name).unwrap_or_default()).map(str::to_owned).collect()
    }

    fn full_path(&self, name: &str) -> Option<PathBuf> {
        self.text(name).map(|path| full_path(self.base(), &path))
    }

    /// A time limit in seconds.
    fn timeout(&self, name: &str, warnings: &mut Vec<String>) -> Result<Option<f64>, PlanError> {
        let seconds = self.parsed(name, "a time span such as 00:30:00", parse_time_span)?;
        if let Some(days) =
            seconds.filter(|&seconds| seconds >= 20.0 * DAY_SECONDS).map(|s| (s / DAY_SECONDS).floor())
        {
            let text = self.text(name).unwrap_or_default();
            warnings.push(format!(
                "{}: {name} `{text}` means {days} days; the form is [d.]hh:mm:ss",
                self.place_of(name)
            ));
        }
        // Projects that meant seconds and wrote days work in Helix, so they must not be refused for it.
        Ok(seconds.map(|seconds| seconds.min(365.0 * DAY_SECONDS)))
    }
}

pub(super) fn entries(list: &str) -> impl Iterator<Item = &str> {
    list.split(';').map(str::trim).filter(|entry| !entry.is_empty())
}

fn filled(text: &str) -> Option<String> {
    Some(text.trim()).filter(|text| !text.is_empty()).map(str::to_owned)
}

impl Read for Project {
    fn text(&self, name: &str) -> Option<String> {
        filled(&self.property(name))
    }

    fn place_of(&self, name: &str) -> Location {
        place(self.property_location(name))
    }

    fn base(&self) -> &Path {
        self.directory()
    }
}

/// An item, with the folder that its paths start from.
pub(super) struct Metadata<'a> {
    pub item: &'a Item,
    pub base: &'a Path,
}

pub(super) fn items<'a>(build: &'a Project, item_type: &str) -> impl Iterator<Item = Metadata<'a>> + use<'a> {
    build.items(item_type).iter().map(|item| Metadata { item, base: build.directory() })
}

impl Metadata<'_> {
    pub fn place(&self) -> Location {
        place(&self.item.location)
    }
}

impl Read for Metadata<'_> {
    fn text(&self, name: &str) -> Option<String> {
        filled(&self.item.metadata(name, self.base))
    }

    fn place_of(&self, _name: &str) -> Location {
        self.place()
    }

    fn base(&self) -> &Path {
        self.base
    }
}
