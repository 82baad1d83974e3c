//! Variables and matrix values, and the reading of values that may hold their `{{placeholders}}`.

use std::cell::Cell;
use std::collections::BTreeMap;

use gyre_core::job::Shell;
use gyre_core::mistake::suggestion;
use toml::de::DeValue;

use super::node::{Node, each, entries};
use super::quote::CommandLine;
use crate::PlanError;
use gyre_core::check;

pub(super) struct Variable<'a> {
    name: &'a str,
    value: &'a str,
    /// Declared in `[vars]`, or seen in a placeholder.
    known: Cell<bool>,
}

/// `[vars]`, overridden and extended by `-p`.
pub(super) fn variables<'a>(
    table: Option<Node<'a>>,
    given: &'a [(String, String)],
) -> Result<Vec<Variable<'a>>, PlanError> {
    let mut variables: Vec<Variable> = Vec::new();
    for entry in entries(table)? {
        check_new_name(entry, variables.iter().map(|variable| variable.name))?;
        variables.push(Variable { name: entry.key, value: entry.scalar()?, known: Cell::new(true) });
    }
    for (name, value) in given {
        match variables.iter_mut().find(|variable| variable.name.eq_ignore_ascii_case(name)) {
            Some(variable) => variable.value = value,
            None => variables.push(Variable { name, value, known: Cell::new(false) }),
        }
    }
    Ok(variables)
}

/// Names ignore case, since each also becomes an environment variable in capitals.
pub(super) fn check_new_name<'a>(
    entry: Node,
    mut taken: impl Iterator<Item = &'a str>,
) -> Result<(), PlanError> {
    let name = entry.key;
    if !is_name(name) {
        let help = "use letters, digits and `_`, and do not begin with a digit";
        return Err(entry.key_error(format!("`{name}` cannot be the name of a variable")).help(help));
    }
    if taken.any(|other| other.eq_ignore_ascii_case(name)) {
        return Err(entry.key_error(format!("there is already a variable named `{name}`")));
    }
    Ok(())
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn environment_name(name: &str) -> String {
    format!("GYRE_VAR_{}", name.to_ascii_uppercase())
}

pub(super) enum Piece<'a> {
    Text(&'a str),
    Placeholder(&'a str),
}

/// Braces around anything but a name are text, which leaves JSON and `{{.Id}}` alone. `{{{{` stands for `{{`.
pub(super) fn pieces(mut rest: &str) -> impl Iterator<Item = Piece<'_>> {
    std::iter::from_fn(move || {
        if let Some(after) = rest.strip_prefix("{{{{") {
            rest = after;
            return Some(Piece::Text("{{"));
        }
        if let Some(inside) = rest.strip_prefix("{{") {
            let (name, tail) = inside.split_at(inside.find(['{', '}']).unwrap_or(0));
            if let Some(after) = tail.strip_prefix("}}").filter(|_| is_name(name.trim())) {
                rest = after;
                return Some(Piece::Placeholder(name.trim()));
            }
        }
        let first = rest.chars().next()?.len_utf8();
        let (text, after) = rest.split_at(rest[first..].find("{{").map_or(rest.len(), |at| at + first));
        rest = after;
        Some(Piece::Text(text))
    })
}

#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub variables: &'a [Variable<'a>],
    /// The names and values of one cell of a matrix.
    pub cell: &'a [(&'a str, &'a str)],
}

impl<'a> Scope<'a> {
    pub fn names(self) -> impl Iterator<Item = &'a str> {
        self.cell.iter().map(|(name, _)| *name).chain(self.variables.iter().map(|variable| variable.name))
    }

    /// A mistyped `-p` would otherwise test something else than was asked for, and say nothing.
    pub fn check_all_used(self) -> Result<(), PlanError> {
        let (known, unused): (Vec<_>, Vec<_>) = self.variables.iter().partition(|it| it.known.get());
        let Some(Variable { name, .. }) = unused.first() else { return Ok(()) };
        let known: Vec<&str> = known.iter().map(|variable| variable.name).collect();
        let help =
            if known.is_empty() { "declare it in [vars]".to_owned() } else { suggestion(name, &known) };
        Err(PlanError::new(format!("`-p {name}` names no variable of the spec")).help(help))
    }

    fn value(self, node: Node, name: &str) -> Result<&'a str, PlanError> {
        if let Some((_, value)) = self.cell.iter().find(|(axis, _)| axis.eq_ignore_ascii_case(name)) {
            return Ok(value);
        }
        if let Some(variable) = self.variables.iter().find(|it| it.name.eq_ignore_ascii_case(name)) {
            variable.known.set(true);
            return Ok(variable.value);
        }
        let mut help =
            format!("declare it in [vars], pass `-p {name}=VALUE`, or write `{{{{{{{{` for a literal `{{{{`");
        if self.names().next().is_some() {
            help = format!("{}\nIf it is new, {help}", suggestion(name, &self.names().collect::<Vec<_>>()));
        }
        Err(node.error(format!("unknown variable `{name}`")).help(help))
    }

    fn substitute(self, node: Node, push: impl Fn(&mut String, &str)) -> Result<String, PlanError> {
        let mut text = String::new();
        for piece in pieces(node.scalar()?) {
            match piece {
                Piece::Text(literal) => text.push_str(literal),
                Piece::Placeholder(name) => push(&mut text, self.value(node, name)?),
            }
        }
        Ok(text)
    }

    pub fn text(self, node: Node) -> Result<String, PlanError> {
        self.substitute(node, String::push_str)
    }

    /// A pattern below some folder, in which the values of placeholders match only themselves.
    pub fn glob(self, node: Node) -> Result<(String, globset::Glob), PlanError> {
        let pattern = self.substitute(node, |text, value| text.push_str(&globset::escape(value)))?;
        let pattern = check::relative_path(&pattern).map_err(|error| node.place(error))?;
        let glob = globset::GlobBuilder::new(&pattern).literal_separator(true).build();
        Ok((pattern, glob.map_err(|cause| node.error(cause.to_string()))?))
    }

    pub fn command(self, node: Node, shell: Shell) -> Result<String, PlanError> {
        let mut command = CommandLine::new(shell);
        // A file saved on Windows must give `sh` the same script.
        for piece in pieces(&node.scalar()?.replace("\r\n", "\n")) {
            match piece {
                Piece::Text(code) => command.push_code(code),
                Piece::Placeholder(name) => command.push_value(self.value(node, name)?).map_err(|why| {
                    node.error(format!("the value of `{name}` cannot be quoted here: {why}"))
                        .help(format!("read the environment variable {} instead", environment_name(name)))
                })?,
            }
        }
        Ok(command.finish())
    }

    pub fn commands(self, list: Option<Node>, shell: Shell) -> Result<Vec<String>, PlanError> {
        each(list, |node| self.command(node, shell))
    }

    pub fn map(self, table: Option<Node>) -> Result<BTreeMap<String, String>, PlanError> {
        entries(table)?.into_iter().map(|entry| Ok((entry.key.to_owned(), self.text(entry)?))).collect()
    }

    pub fn variables_as_environment(self) -> BTreeMap<String, String> {
        self.variables.iter().map(|it| (environment_name(it.name), it.value.to_owned())).collect()
    }

    pub fn cell_as_environment(self) -> BTreeMap<String, String> {
        self.cell.iter().map(|(name, value)| (environment_name(name), (*value).to_owned())).collect()
    }

    pub fn boolean(self, node: Node) -> Result<bool, PlanError> {
        self.text(node)?.trim().to_ascii_lowercase().parse().map_err(|_| node.expected("true or false"))
    }

    pub fn integer<T: TryFrom<i64>>(self, node: Node) -> Result<T, PlanError> {
        let number = match node.value() {
            DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix()),
            _ => self.text(node)?.trim().parse(),
        };
        let number = number.map_err(|_| node.expected("a whole number"))?;
        T::try_from(number).map_err(|_| node.error(format!("{number} is out of range for `{}`", node.key)))
    }

    pub fn seconds(self, node: Node) -> Result<f64, PlanError> {
        let text = self.text(node)?.trim().replace('_', "");
        let seconds = text
            .parse()
            .or_else(|_| text.parse::<jiff::SignedDuration>().map(|duration| duration.as_secs_f64()))
            .map_err(|_| node.expected(r#"a number of seconds, or a time such as "90s", "5m" or "1h30m""#))?;
        check::timeout(seconds).map_err(|error| node.place(error))?;
        Ok(seconds)
    }
}
