//! Reads the file: JSON with comments and trailing commas, in which every mistake has a place.

use std::ops::RangeInclusive;

use jsonc_parser::ast::{ObjectProp, Value};
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions};

use super::{Matcher, Property, RetryRules, Rule};
use crate::mistake::{position, suggestion};

const MAX_BYTES: usize = 4 << 20;
const MAX_PATTERNS: usize = 2000;
const MAX_RERUNS: u32 = 100;

const SETTINGS: &[&str] = &[
    "version",
    "defaultOnFailure",
    "localRerunCount",
    "remoteRerunCount",
    "retryOnRules",
    "failOnRules",
    "quarantineRules",
    "$schema",
];
const PROPERTIES: &[&str] = &["testName", "testAssembly", "failureMessage", "callstack"];
const MATCHERS: &[&str] = &["contains", "wildcard", "regex"];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
pub struct RuleError {
    pub line: u32,
    pub column: u32,
    pub message: String,
}

pub(super) fn rules(text: &str) -> Result<RetryRules, RuleError> {
    let mut reader = Reader { text: text.trim_start_matches('\u{feff}'), patterns: 0, counted: (0, 1) };
    if text.len() > MAX_BYTES {
        return Err(reader.error(0, "the file is larger than 4 MiB"));
    }
    // JSON5 would read the `\.` of a carelessly escaped regex as `.`, and so change its meaning.
    let options = ParseOptions {
        allow_missing_commas: false,
        allow_extended_string_escapes: false,
        ..Default::default()
    };
    let root = jsonc_parser::parse_to_ast(reader.text, &CollectOptions::default(), &options)
        .map_err(|error| reader.error(error.range().start, format!("not valid JSON: {}", error.kind())))?
        .value
        .ok_or_else(|| reader.error(0, "the file is empty; `{}` is the least that it can hold"))?;
    reader.settings(&root)
}

struct Reader<'a> {
    text: &'a str,
    patterns: usize,
    /// An offset and its line, so that the lines of all rules are counted in one pass.
    counted: (usize, usize),
}

impl Reader<'_> {
    fn settings(&mut self, root: &Value) -> Result<RetryRules, RuleError> {
        let mut rules = RetryRules { local_reruns: 1, ..RetryRules::default() };
        for entry in self.object(root, "the file", SETTINGS)? {
            match entry.name.as_str() {
                "version" => drop(self.number(entry, 1..=2)?),
                "defaultOnFailure" => {
                    rules.rerun_by_default = match self.string(entry)?.to_ascii_lowercase().as_str() {
                        "fail" => false,
                        "rerun" => true,
                        _ => return Err(self.expected(entry, "\"fail\" or \"rerun\"")),
                    }
                }
                "localRerunCount" => rules.local_reruns = self.number(entry, 0..=MAX_RERUNS)?,
                "remoteRerunCount" => rules.remote_reruns = self.number(entry, 0..=MAX_RERUNS)?,
                "retryOnRules" => rules.retry_on = self.list(entry)?,
                "failOnRules" => rules.fail_on = self.list(entry)?,
                "quarantineRules" => rules.quarantine = self.list(entry)?,
                _ => drop(self.string(entry)?),
            }
        }
        Ok(rules)
    }

    fn list(&mut self, entry: &ObjectProp) -> Result<Vec<Rule>, RuleError> {
        let list = entry.value.as_array().ok_or_else(|| self.expected(entry, "a list of rules"))?;
        let mut rules = Vec::new();
        for (index, rule) in list.elements.iter().enumerate() {
            let entries = self.object(rule, "a rule", PROPERTIES)?;
            if entries.is_empty() {
                return Err(self.error(rule.start(), "a rule needs a condition, such as `testName`"));
            }
            rules.push(Rule {
                label: format!("{}[{index}], line {}", entry.name.as_str(), self.line(rule.start())),
                conditions: entries.iter().map(|entry| self.condition(entry)).collect::<Result<_, _>>()?,
            });
        }
        Ok(rules)
    }

    fn condition(&mut self, entry: &ObjectProp) -> Result<(Property, Matcher), RuleError> {
        let property = match entry.name.as_str() {
            "testName" => Property::TestName,
            "testAssembly" => Property::TestAssembly,
            "failureMessage" => Property::FailureMessage,
            _ => Property::Callstack,
        };
        let entries = match &entry.value {
            Value::StringLit(text) => return Ok((property, Matcher::exact(&text.value))),
            Value::Object(_) => self.object(&entry.value, "a matcher", MATCHERS)?,
            _ => &[],
        };
        let [only] = entries else {
            return Err(
                self.expected(entry, "a string, or an object with one of `contains`, `wildcard`, `regex`")
            );
        };
        Ok((property, self.matcher(only)?))
    }

    fn matcher(&mut self, entry: &ObjectProp) -> Result<Matcher, RuleError> {
        let (kind, text) = (entry.name.as_str(), self.string(entry)?);
        if kind == "contains" {
            return Ok(Matcher::contains(text));
        }
        self.patterns += 1;
        if self.patterns > MAX_PATTERNS {
            return Err(self.error(entry.start(), format!("more than {MAX_PATTERNS} wildcards and regexes")));
        }
        let matcher = if kind == "regex" { Matcher::regex(text) } else { Matcher::wildcard(text) };
        matcher
            .map_err(|cause| self.error(entry.value.start(), format!("this {kind} cannot be used: {cause}")))
    }

    /// The entries of an object whose keys are all among `known`, each at most once.
    fn object<'v, 't>(
        &self,
        value: &'v Value<'t>,
        what: &str,
        known: &[&str],
    ) -> Result<&'v [ObjectProp<'t>], RuleError> {
        let object = value
            .as_object()
            .ok_or_else(|| self.error(value.start(), format!("{what} must be an object")))?;
        for (index, entry) in object.properties.iter().enumerate() {
            let key = entry.name.as_str();
            if !known.contains(&key) {
                let message = format!("unknown key `{key}` in {what}; {}", suggestion(key, known));
                return Err(self.error(entry.start(), message));
            }
            if object.properties[..index].iter().any(|earlier| earlier.name.as_str() == key) {
                return Err(self.error(entry.start(), format!("`{key}` is given twice in {what}")));
            }
        }
        Ok(&object.properties)
    }

    fn string<'v>(&self, entry: &'v ObjectProp) -> Result<&'v str, RuleError> {
        entry.value.as_string_lit().map(|text| &*text.value).ok_or_else(|| self.expected(entry, "a string"))
    }

    fn number(&self, entry: &ObjectProp, range: RangeInclusive<u32>) -> Result<u32, RuleError> {
        let number = entry.value.as_number_lit().and_then(|number| number.value.parse().ok());
        number.filter(|number| range.contains(number)).ok_or_else(|| {
            self.expected(entry, &format!("a whole number from {} to {}", range.start(), range.end()))
        })
    }

    fn line(&mut self, offset: usize) -> usize {
        let (from, line) = self.counted;
        self.counted = (offset, line + self.text[from..offset].matches('\n').count());
        self.counted.1
    }

    fn expected(&self, entry: &ObjectProp, what: &str) -> RuleError {
        self.error(entry.value.start(), format!("`{}` must be {what}", entry.name.as_str()))
    }

    fn error(&self, offset: usize, message: impl Into<String>) -> RuleError {
        let (line, column) = position(self.text, offset);
        RuleError { line, column, message: message.into() }
    }
}
