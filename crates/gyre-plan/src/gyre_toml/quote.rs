//! Puts values into a command so that the shell sees them as text, whichever quotes are open at that point.

use gyre_core::job::Shell;

#[derive(Clone, Copy, PartialEq)]
enum Context {
    Bare,
    Single,
    Double,
    Comment,
    /// After syntax with quoting rules of its own. It lasts to the end, since only a full parser could leave it.
    Unknown,
}

pub(super) struct CommandLine {
    shell: Shell,
    text: String,
    context: Context,
    /// The last character was an escape, which would swallow an opening quote.
    escaping: bool,
}

impl CommandLine {
    pub fn new(shell: Shell) -> Self {
        Self { shell, text: String::new(), context: Context::Bare, escaping: false }
    }

    pub fn finish(self) -> String {
        self.text
    }

    pub fn push_code(&mut self, code: &str) {
        for (at, c) in code.char_indices() {
            if !std::mem::take(&mut self.escaping) {
                match self.shell {
                    Shell::Posix => self.step_posix(c, &code[at..]),
                    Shell::Cmd => self.step_cmd(c),
                }
            }
            self.text.push(c);
        }
    }

    fn step_posix(&mut self, c: char, rest: &str) {
        use Context::{Bare, Comment, Double, Single, Unknown};
        let starts_word =
            self.text.chars().next_back().is_none_or(|c| c.is_whitespace() || ";&|(".contains(c));
        let plain_expansion =
            || rest[2..].trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_').starts_with('}');
        self.context = match (self.context, c) {
            (Bare | Double, '\\') => {
                self.escaping = true;
                self.context
            }
            (Bare | Double, '`') => Unknown,
            (Bare | Double, '$') if rest.starts_with("${") && !plain_expansion() => Unknown,
            (Bare, _) if ["<<", "$'", "(("].iter().any(|opener| rest.starts_with(opener)) => Unknown,
            (Double, '$') if rest.starts_with("$(") => Unknown,
            (Bare, '#') if starts_word => Comment,
            (Bare, '\'') => Single,
            (Bare, '"') => Double,
            (Single, '\'') | (Double, '"') | (Comment, '\n') => Bare,
            (context, _) => context,
        };
    }

    fn step_cmd(&mut self, c: char) {
        match (self.context, c) {
            (Context::Bare, '^') => self.escaping = true,
            (Context::Bare, '"') => self.context = Context::Double,
            (_, '"' | '\n') => self.context = Context::Bare,
            _ => {}
        }
    }

    /// Fails, with the reason, where no quoting is certain to be right.
    pub fn push_value(&mut self, value: &str) -> Result<(), &'static str> {
        if std::mem::take(&mut self.escaping) || (self.shell == Shell::Posix && self.ends_with_live_dollar())
        {
            return Err("it comes right after a `$` or an escape character");
        }
        if !value.is_empty() && value.chars().all(|c| c.is_alphanumeric() || "_-./:+@".contains(c)) {
            self.text.push_str(value);
            return Ok(());
        }
        let quoted = match self.shell {
            Shell::Posix => self.quote_posix(value)?,
            Shell::Cmd => self.quote_cmd(value)?,
        };
        self.text.push_str(&quoted);
        Ok(())
    }

    fn ends_with_live_dollar(&self) -> bool {
        self.context != Context::Single && self.text.ends_with('$') && !self.text.ends_with("\\$")
    }

    fn quote_posix(&self, value: &str) -> Result<String, &'static str> {
        let inside = value.replace('\'', r"'\''");
        match self.context {
            Context::Bare => Ok(format!("'{inside}'")),
            Context::Single => Ok(inside),
            Context::Double => Ok(format!("\"'{inside}'\"")),
            Context::Comment => Ok(value.replace('\n', " ")),
            Context::Unknown => Err("it comes after a here-document, backticks or a nested substitution"),
        }
    }

    fn quote_cmd(&self, value: &str) -> Result<String, &'static str> {
        if value.contains(['"', '\r', '\n']) {
            return Err("cmd has no way to quote a double quote or a line break");
        }
        let inside = value.replace('%', "%%");
        if self.context == Context::Double {
            return Ok(inside);
        }
        // Programs read a backslash before the closing quote as an escape, unless it is doubled.
        let backslashes = &inside[inside.trim_end_matches('\\').len()..];
        Ok(format!("\"{inside}{backslashes}\""))
    }
}
