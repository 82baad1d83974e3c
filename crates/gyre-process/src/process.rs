//! A row of the machine's process table.

use std::{collections::HashMap, ffi::OsString, path::Path};

const SHORTEST_SECRET: usize = 8;
const MAX_LABEL_CHARS: usize = 300;
const MAX_INDENT: usize = 20;

#[derive(Clone, Debug, Default)]
pub(crate) struct Process {
    pub pid: u32,
    pub parent: u32,
    /// Its process group.
    #[cfg(unix)]
    pub group: libc::pid_t,
    #[cfg(unix)]
    pub is_zombie: bool,
    /// The number of its ancestors within the tree.
    pub depth: usize,
    pub name: String,
    pub command_line: String,
    /// What it is doing or waiting for.
    pub state: String,
}

impl Process {
    /// The same, with variables' names in place of their values, since a shell may have put a secret there.
    pub fn concealing(&self, variables: &[(OsString, OsString)]) -> Self {
        let values = variables.iter().filter_map(|(name, value)| Some((name, value.to_str()?)));
        let mut values: Vec<_> = values
            .filter(|(_, value)| value.len() >= SHORTEST_SECRET && !Path::new(value).exists())
            .collect();
        values.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
        let conceal = |line: String, (name, value): (&OsString, &str)| {
            line.replace(value, &format!("${}", name.display()))
        };
        Self { command_line: values.into_iter().fold(self.command_line.clone(), conceal), ..self.clone() }
    }

    pub fn label(&self) -> String {
        let text =
            crate::mask::masked(if self.command_line.is_empty() { &self.name } else { &self.command_line });
        let shown = text.chars().take(MAX_LABEL_CHARS).map(|c| if c.is_control() { ' ' } else { c });
        format!("{} {}", self.pid, shown.collect::<String>().trim_end())
    }

    pub fn line(&self) -> String {
        format!("{}{} [{}]", "  ".repeat(1 + self.depth.min(MAX_INDENT)), self.label(), self.state)
    }
}

/// The descendants of `root`, each followed by its own.
pub(crate) fn descendants(table: Vec<Process>, root: u32) -> Vec<Process> {
    let mut children: HashMap<u32, Vec<Process>> = HashMap::new();
    for process in table.into_iter().rev() {
        children.entry(process.parent).or_default().push(process);
    }
    let mut pending = children.remove(&root).unwrap_or_default();
    let mut found = Vec::new();
    while let Some(process) = pending.pop() {
        let own = children.remove(&process.pid).into_iter().flatten();
        pending.extend(own.map(|child| Process { depth: process.depth + 1, ..child }));
        found.push(process);
    }
    found
}
