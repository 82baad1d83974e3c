//! The monitor's log, in which the CI system picks out warnings and errors.

use std::io::Write;

use gyre_report::text;

use crate::System;

#[derive(Clone, Copy, Debug)]
pub struct Console {
    pub system: System,
    /// Leaves stdout to a JSON report.
    pub to_stderr: bool,
}

impl Console {
    pub fn say(self, message: &str) {
        self.print(text::block(message));
    }

    pub fn warn(self, message: &str) {
        self.print(self.issue("warning", message));
    }

    pub fn error(self, message: &str) {
        self.print(self.issue("error", message));
    }

    fn issue(self, level: &str, message: &str) -> String {
        // Both runners turn `%0A` into a line end.
        let message = text::line(message);
        match self.system {
            System::Azure => format!("##vso[task.logissue type={level}]{}", message.replace('%', "%AZP25")),
            System::GitHub => format!("::{level}::{}", message.replace('%', "%25")),
            System::GitLab => format!("{level}: {message}"),
        }
    }

    /// A closed stream must not change a verdict.
    fn print(self, text: String) {
        let bytes = (text + "\n").into_bytes();
        let _ = if self.to_stderr {
            std::io::stderr().write_all(&bytes)
        } else {
            std::io::stdout().write_all(&bytes)
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_issue_is_one_command_on_one_line() {
        let issue = |system| Console { system, to_stderr: false }.issue("error", "a%0A\n::x::##vso[b]");
        assert_eq!(issue(System::Azure), "##vso[task.logissue type=error]a%AZP250A\\n::x::##vso\\[b]");
        assert_eq!(issue(System::GitHub), "::error::a%250A\\n::x::##vso\\[b]");
    }
}
