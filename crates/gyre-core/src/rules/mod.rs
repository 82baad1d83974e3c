//! `test-configuration.json`: which failed tests run again, and which are quarantined.

mod matcher;
mod parse;
#[cfg(test)]
mod tests;

use gyre_results::TestCase;
use serde::{Deserialize, Serialize};

use matcher::{Matcher, TooCostly};
pub use parse::RuleError;

/// The default is what holds with no file: every failure stands, and nothing runs again.
#[derive(Clone, Debug, Default)]
pub struct RetryRules {
    rerun_by_default: bool,
    local_reruns: u32,
    remote_reruns: u32,
    retry_on: Vec<Rule>,
    fail_on: Vec<Rule>,
    quarantine: Vec<Rule>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Fail,
    Rerun,
    Quarantine,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decision {
    pub fate: Fate,
    /// Tells a person what decided: `retryOnRules[1], line 7`, or `defaultOnFailure`.
    pub rule: String,
}

#[derive(Clone, Debug)]
struct Rule {
    label: String,
    /// Never empty.
    conditions: Vec<(Property, Matcher)>,
}

#[derive(Clone, Copy, Debug)]
enum Property {
    TestName,
    TestAssembly,
    FailureMessage,
    Callstack,
}

impl RetryRules {
    pub fn parse(text: &str) -> Result<Self, RuleError> {
        parse::rules(text)
    }

    pub fn local_reruns(&self) -> u32 {
        self.local_reruns
    }

    pub fn remote_reruns(&self) -> u32 {
        self.remote_reruns
    }

    /// Says so if the file has rules that the format's precedence never consults.
    pub fn warning(&self) -> Option<String> {
        let (idle, default) =
            if self.rerun_by_default { (&self.retry_on, "rerun") } else { (&self.fail_on, "fail") };
        Some(format!("{} has no effect while defaultOnFailure is \"{default}\"", idle.first()?.label))
    }

    /// The fate of a failed test.
    pub fn decide(&self, test: &TestCase, item_name: &str) -> Decision {
        let (default, exceptions) = if self.rerun_by_default {
            (Fate::Rerun, (&self.fail_on, Fate::Fail))
        } else {
            (Fate::Fail, (&self.retry_on, Fate::Rerun))
        };
        let failure = Failure::new(test, item_name);
        for (rules, fate) in [(&self.quarantine, Fate::Quarantine), exceptions] {
            for rule in rules {
                match rule.matches(&failure) {
                    Ok(false) => {}
                    Ok(true) => return Decision { fate, rule: rule.label.clone() },
                    // Any other guess could excuse a failure that the rules meant to keep.
                    Err(TooCostly) => {
                        let rule = format!("{}, whose regex took too many steps", rule.label);
                        return Decision { fate: Fate::Fail, rule };
                    }
                }
            }
        }
        Decision { fate: default, rule: "defaultOnFailure".to_owned() }
    }
}

impl Rule {
    fn matches(&self, failure: &Failure) -> Result<bool, TooCostly> {
        for (property, matcher) in &self.conditions {
            if !matcher.matches_any(failure.values(*property))? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// For each property, the texts of which one has to match.
#[derive(Default)]
struct Failure<'a> {
    names: Vec<matcher::Text<'a>>,
    assemblies: Vec<matcher::Text<'a>>,
    messages: Vec<matcher::Text<'a>>,
    stack_lines: Vec<matcher::Text<'a>>,
}

impl<'a> Failure<'a> {
    fn new(test: &'a TestCase, item_name: &'a str) -> Self {
        let mut failure = Self { assemblies: vec![item_name.into()], ..Self::default() };
        let names = [Some(test.name.as_str()), without_arguments(test), test.display_name.as_deref()];
        failure.names.extend(names.into_iter().flatten().map(Into::into));
        failure.assemblies.extend(test.assembly.as_deref().map(Into::into));
        let (message, stack) = test.detail.as_ref().map_or(("", ""), |it| (&it.message, &it.stack));
        failure.messages.push(message.trim().into());
        for line in stack.lines() {
            failure.stack_lines.push(line.into());
            if line.trim() != line {
                failure.stack_lines.push(line.trim().into());
            }
        }
        failure
    }

    fn values(&self, property: Property) -> &[matcher::Text<'a>] {
        match property {
            Property::TestName => &self.names,
            Property::TestAssembly => &self.assemblies,
            Property::FailureMessage => &self.messages,
            Property::Callstack => &self.stack_lines,
        }
    }
}

/// `Class.Method` of `Class.Method(x: 1)` or `Class.method[1]`.
fn without_arguments(test: &TestCase) -> Option<&str> {
    let method = test.class.as_deref().and_then(|class| test.name.strip_prefix(class)).unwrap_or(&test.name);
    let arguments = &method[method.find(['(', '['])?..];
    arguments.ends_with([')', ']']).then(|| test.name[..test.name.len() - arguments.len()].trim_end())
}

/// A `quarantineRules` entry for exactly these tests, to paste into `test-configuration.json`.
pub fn quarantine_rule(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let rules: Vec<String> = names
        .into_iter()
        .map(|name| format!("\n  {{ \"testName\": {} }}", serde_json::Value::from(name.as_ref())))
        .collect();
    format!("\"quarantineRules\": [{}\n]", rules.join(","))
}
