//! Names of properties, items, metadata and targets, in which letter case never matters.

use std::collections::HashMap;

#[derive(Clone, Debug)]
pub(crate) struct NameMap<V>(HashMap<String, V>);

impl<V> Default for NameMap<V> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<V> NameMap<V> {
    pub fn get(&self, name: &str) -> Option<&V> {
        self.0.get(&name.to_ascii_lowercase())
    }

    pub fn contains(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub fn insert(&mut self, name: &str, value: V) -> Option<V> {
        self.0.insert(name.to_ascii_lowercase(), value)
    }

    pub fn remove(&mut self, name: &str) -> Option<V> {
        self.0.remove(&name.to_ascii_lowercase())
    }

    pub fn or_default(&mut self, name: &str) -> &mut V
    where
        V: Default,
    {
        self.0.entry(name.to_ascii_lowercase()).or_default()
    }

    /// The entries in no particular order, with names in lower case.
    pub fn into_entries(self) -> impl Iterator<Item = (String, V)> {
        self.0.into_iter()
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.0.values()
    }
}

pub(crate) fn same(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b)
}

/// The length of the name that `text` starts with. The `-` of a following `->` is not part of it.
pub(crate) fn name_length(text: &str) -> usize {
    if !text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
        return 0;
    }
    let length = text.bytes().take_while(|b| b.is_ascii_alphanumeric() || matches!(b, b'_' | b'-')).count();
    length - usize::from(text[length - 1..].starts_with("->"))
}

pub(crate) fn is_name(text: &str) -> bool {
    !text.is_empty() && name_length(text) == text.len()
}
