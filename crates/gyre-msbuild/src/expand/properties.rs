//! `$(Name)`, `$(Name.Method())` and `$([Type]::Method())`.

use std::borrow::Cow;

use super::syntax::{closing_parenthesis, split_arguments};
use super::{Expander, check_length};
use crate::error::{Error, Result, bail, quoted};
use crate::escape::unescape;
use crate::functions::{self, Value};
use crate::paths::adjust_if_path;

const MAX_NESTING: usize = 64;

impl Expander<'_> {
    pub(super) fn properties<'t>(&self, text: &'t str, depth: usize) -> Result<Cow<'t, str>> {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, inside)) = rest.split_once("$(")
            && let Some(close) = closing_parenthesis(inside)
        {
            let value = match self.property_body(&inside[..close], depth)? {
                // MSBuild makes a list of an array only if nothing else is in the text.
                Value::List(_) if close + "$()".len() < text.len() => Value::Text("System.String[]".into()),
                value => value,
            };
            expanded.push_str(&adjust_if_path(before, self.directory()));
            expanded.push_str(&adjust_if_path(&value.escaped(), self.directory()));
            check_length(expanded.len())?;
            rest = &inside[close + 1..];
        }
        if rest.len() == text.len() {
            return Ok(text.into());
        }
        Ok((expanded + &adjust_if_path(rest, self.directory())).into())
    }

    fn property_body(&self, body: &str, depth: usize) -> Result<Value> {
        if !body.contains(['.', '[']) || body.get(..9).is_some_and(|s| s.eq_ignore_ascii_case("Registry:")) {
            return Ok(Value::Escaped(self.project.lookup(body, self.location)));
        }
        if depth == MAX_NESTING {
            bail!("property functions are nested more than {MAX_NESTING} deep");
        }
        self.function_chain(body.trim(), depth + 1).map_err(|error| match depth {
            0 => {
                Error { message: format!("in {}: {}", quoted(&format!("$({body})")), error.message), ..error }
            }
            _ => error,
        })
    }

    fn function_chain(&self, body: &str, depth: usize) -> Result<Value> {
        let (mut value, mut rest) = match body.strip_prefix('[') {
            Some(inside) => {
                let Some((type_name, rest)) = inside.split_once("]::") else {
                    bail!("expected `[Type]::Member`");
                };
                let (name, arguments, rest) = self.member(rest, depth)?;
                (functions::call_static(self, type_name.trim(), name, &arguments)?, rest)
            }
            None => {
                let (name, rest) = body.split_at(body.find(['.', '[']).unwrap_or(body.len()));
                if !crate::names::is_name(name.trim()) {
                    bail!("{} is not a property's name. To pass `$(` to a shell, write `%24(`", quoted(name));
                }
                (Value::Text(unescape(&self.project.lookup(name.trim(), self.location)).into_owned()), rest)
            }
        };
        loop {
            rest = rest.trim_start();
            let (name, arguments, after) = if let Some(member) = rest.strip_prefix('.') {
                self.member(member, depth)?
            } else if let Some((index, after)) = rest.strip_prefix('[').and_then(|rest| rest.split_once(']'))
            {
                ("Item", self.arguments(index, depth)?, after)
            } else if rest.is_empty() {
                return Ok(value);
            } else {
                bail!("unexpected {}", quoted(rest));
            };
            (value, rest) = (functions::call_member(value, name, &arguments)?, after);
        }
    }

    /// Reads `Name` or `Name(arguments)`, and gives what follows too.
    fn member<'t>(&self, text: &'t str, depth: usize) -> Result<(&'t str, Vec<Value>, &'t str)> {
        let (name, rest) = text.split_at(text.find(['(', '.', '[']).unwrap_or(text.len()));
        let Some(inside) = rest.strip_prefix('(') else { return Ok((name.trim(), Vec::new(), rest)) };
        let Some(close) = closing_parenthesis(inside) else { bail!("a `(` or a quote is never closed") };
        Ok((name.trim(), self.arguments(&inside[..close], depth)?, &inside[close + 1..]))
    }

    pub(super) fn arguments(&self, text: &str, depth: usize) -> Result<Vec<Value>> {
        let argument = |text: Option<&str>| {
            let Some(text) = text else { return Ok(Value::Null) };
            // An argument that is one expression keeps that expression's type.
            let whole =
                text.strip_prefix("$(").filter(|s| closing_parenthesis(s).is_some_and(|i| i + 1 == s.len()));
            Ok(match whole {
                Some(inside) => match self.property_body(&inside[..inside.len() - 1], depth)? {
                    Value::Escaped(text) => {
                        Value::Text(unescape(&adjust_if_path(&text, self.directory())).into())
                    }
                    typed => typed,
                },
                None => Value::Text(unescape(&self.properties(text, depth)?).into_owned()),
            })
        };
        split_arguments(text).into_iter().map(argument).collect()
    }
}
