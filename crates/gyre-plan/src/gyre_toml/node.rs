//! Values of a TOML file that know their key and place, so that any mistake can point at its line.

use std::path::Path;

use gyre_core::mistake::{position, suggestion};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::{Location, PlanError};

pub(super) struct Document<'a> {
    pub path: &'a Path,
    pub text: &'a str,
}

impl<'a> Document<'a> {
    pub fn parse(&self) -> Result<Spanned<DeValue<'a>>, PlanError> {
        let table = DeTable::parse(self.text).map_err(|error| {
            PlanError::new(format!("not valid TOML: {}", error.message()))
                .at(self.location(error.span().unwrap_or_default().start))
        })?;
        Ok(Spanned::new(table.span(), DeValue::Table(table.into_inner())))
    }

    pub fn root(&'a self, value: &'a Spanned<DeValue<'a>>) -> Node<'a> {
        Node { document: self, key: "", key_offset: 0, value }
    }

    fn location(&self, offset: usize) -> Location {
        let (line, column) = position(self.text, offset);
        Location { file: self.path.to_owned(), line, column }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    document: &'a Document<'a>,
    /// An element of a list has the list's key.
    pub key: &'a str,
    key_offset: usize,
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Node<'a> {
    pub fn value(self) -> &'a DeValue<'a> {
        self.value.get_ref()
    }

    pub fn spec_folder(self) -> &'a Path {
        self.document.path.parent().unwrap_or(self.document.path)
    }

    pub fn place(self, error: impl Into<PlanError>) -> PlanError {
        error.into().at(self.document.location(self.value.span().start))
    }

    pub fn error(self, message: impl Into<String>) -> PlanError {
        self.place(PlanError::new(message))
    }

    pub fn key_error(self, message: impl Into<String>) -> PlanError {
        PlanError::new(message).at(self.document.location(self.key_offset))
    }

    pub fn expected(self, what: &str) -> PlanError {
        self.error(format!("`{}` must be {what}", self.key))
    }

    pub fn get(self, key: &str) -> Option<Self> {
        let (key, value) = self.value().as_table()?.get_key_value(key)?;
        Some(Self { key: key.get_ref(), key_offset: key.span().start, value, ..self })
    }

    /// A table's entries, in the order of the file.
    pub fn entries(self) -> Result<Vec<Self>, PlanError> {
        let table = self.value().as_table().ok_or_else(|| self.expected("a table"))?;
        let mut entries: Vec<Self> = table
            .iter()
            .map(|(key, value)| Self { key: key.get_ref(), key_offset: key.span().start, value, ..self })
            .collect();
        entries.sort_by_key(|entry| entry.key_offset);
        Ok(entries)
    }

    /// This node, if it is a table with no key outside `known`.
    pub fn table(self, known: &[&str]) -> Result<Self, PlanError> {
        let Some(unknown) = self.entries()?.into_iter().find(|entry| !known.contains(&entry.key)) else {
            return Ok(self);
        };
        let key = unknown.key;
        let table = if self.key.is_empty() { String::new() } else { format!(" in `{}`", self.key) };
        let help =
            super::home_of(key).map_or_else(|| suggestion(key, known), |home| format!("it belongs {home}"));
        Err(unknown.key_error(format!("unknown key `{key}`{table}")).help(help))
    }

    /// A list's elements. Anything else stands for a list of itself alone.
    pub fn elements(self) -> Vec<Self> {
        match self.value().as_array() {
            Some(list) => list.iter().map(|value| Self { value, ..self }).collect(),
            None => vec![self],
        }
    }

    /// A string, or a number or boolean as it was typed, so that `3.10` stays `3.10`.
    pub fn scalar(self) -> Result<&'a str, PlanError> {
        match self.value() {
            DeValue::String(text) => Ok(text),
            DeValue::Array(_) | DeValue::Table(_) => Err(self.expected("a string")),
            _ => Ok(&self.document.text[self.value.span()]),
        }
    }
}

/// Reads each element of an optional list.
pub(super) fn each<'a, T>(
    list: Option<Node<'a>>,
    read: impl FnMut(Node<'a>) -> Result<T, PlanError>,
) -> Result<Vec<T>, PlanError> {
    list.into_iter().flat_map(Node::elements).map(read).collect()
}

/// The entries of an optional table.
pub(super) fn entries(table: Option<Node<'_>>) -> Result<Vec<Node<'_>>, PlanError> {
    table.map_or(Ok(Vec::new()), Node::entries)
}
