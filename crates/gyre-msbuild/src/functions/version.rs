//! `System.Version`, and MSBuild's more lenient comparisons of versions.

use std::fmt;

use super::{Outcome, Value, integer};
use crate::error::{Error, Result, quoted};

/// Two to four parts. A missing part is lower than zero.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version(Vec<u32>);

fn parts(text: &str) -> Option<Vec<u32>> {
    text.split('.')
        .map(|part| part.trim().parse().ok())
        .collect::<Option<Vec<_>>>()
        .filter(|parts| parts.len() <= 4)
}

fn not_a_version(text: &str) -> Error {
    Error::new(format!("{} is not a version", quoted(text)))
}

impl Version {
    pub fn parse(text: &str) -> Option<Self> {
        parts(text).filter(|parts| parts.len() >= 2).map(Self)
    }

    fn required(text: &str) -> Result<Self> {
        Self::parse(text).ok_or_else(|| not_a_version(text))
    }

    pub fn major(&self) -> u32 {
        self.0[0]
    }

    pub(super) fn member(&self, name: &str, args: &[&str]) -> Outcome {
        let part = |index: usize| Value::Integer(self.0.get(index).map_or(-1, |&part| part.into()));
        Ok(Some(match (name, args) {
            ("major", []) => part(0),
            ("minor", []) => part(1),
            ("build", []) => part(2),
            ("revision", []) => part(3),
            ("compareto", [other]) => Value::Integer(self.cmp(&Self::required(other)?) as i64),
            ("equals", [other]) => (*self == Self::required(other)?).into(),
            ("tostring", [count]) => {
                match usize::try_from(integer(count)?).ok().and_then(|n| self.0.get(..n)) {
                    Some(parts) => Self(parts.to_vec()).to_string().into(),
                    None => return Err(Error::new(format!("{self} does not have {count} parts"))),
                }
            }
            _ => return Ok(None),
        }))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(u32::to_string).collect::<Vec<_>>().join("."))
    }
}

pub(super) fn of_type(name: &str, args: &[&str]) -> Outcome {
    matches!(name, "parse" | "new")
        .then(|| Version::required(&args.join(".")).map(Value::Version))
        .transpose()
}

/// `[MSBuild]::VersionEquals` and its relatives, which ignore a leading `v` and any suffix.
pub(super) fn compare(relation: &str, a: &str, b: &str) -> Outcome {
    let lenient = |text: &str| {
        let numbers = text.trim().trim_start_matches(['v', 'V']).split(['-', '+']).next().and_then(parts);
        let mut numbers = numbers.ok_or_else(|| not_a_version(text))?;
        numbers.resize(4, 0);
        Ok::<_, Error>(numbers)
    };
    let order = lenient(a)?.cmp(&lenient(b)?);
    Ok(Some(Value::Bool(match relation {
        "equals" => order.is_eq(),
        "notequals" => order.is_ne(),
        "greaterthan" => order.is_gt(),
        "greaterthanorequals" => order.is_ge(),
        "lessthan" => order.is_lt(),
        "lessthanorequals" => order.is_le(),
        _ => return Ok(None),
    })))
}
