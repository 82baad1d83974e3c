//! One `[[item]]`, and the work items that it stands for.

use gyre_core::job::{ItemOptions, Shell, Source, WorkItem};

use super::matrix::Matrix;
use super::node::{Node, each};
use super::scope::{Piece, Scope, pieces};
use super::{device, payload};
use crate::PlanError;
use crate::builder::JobBuilder;
use crate::device_test::SET_UP_SECONDS;

pub(super) const KEYS: &[&str] = &[
    "name",
    "command",
    "payload",
    "timeout",
    "env",
    "matrix",
    "pre_commands",
    "post_commands",
    "expected_exit_code",
    "test_failure_exit_codes",
    "results",
    "expects_results",
    "read_payload_results",
    "suite",
    "download_files",
    "android",
    "apple",
    "wasm",
];

pub(super) struct Item<'a> {
    keys: Keys<'a>,
    matrix: Matrix<'a>,
    /// The payload, if it can be read without a cell of the matrix.
    fixed_payload: Option<Source>,
}

/// An item's table, over `[defaults]`.
#[derive(Clone, Copy)]
struct Keys<'a> {
    own: Node<'a>,
    defaults: Option<Node<'a>>,
}

impl<'a> Keys<'a> {
    fn get(self, key: &str) -> Option<Node<'a>> {
        self.own.get(key).or_else(|| self.defaults?.get(key))
    }

    fn require(self, key: &str) -> Result<Node<'a>, PlanError> {
        self.get(key).ok_or_else(|| self.own.error(format!("this item has no `{key}`")))
    }

    fn read<T>(
        self,
        key: &str,
        read: impl FnOnce(Node) -> Result<T, PlanError>,
    ) -> Result<Option<T>, PlanError> {
        self.get(key).map(read).transpose()
    }
}

impl<'a> Item<'a> {
    pub fn read(
        table: Node<'a>,
        defaults: Option<Node<'a>>,
        scope: Scope,
        allow_empty: bool,
    ) -> Result<Self, PlanError> {
        let keys = Keys { own: table.table(KEYS)?, defaults };
        let fixed_payload = keys.get("payload").and_then(|node| payload::read(node, scope).ok());
        // The command will run in the payload, so that is where globs start.
        let folder = match &fixed_payload {
            Some(Source::Directory(folder)) => folder,
            _ => table.spec_folder(),
        };
        let matrix = Matrix::read(keys.get("matrix"), folder, scope, allow_empty)?;
        Ok(Self { keys, matrix, fixed_payload })
    }

    pub fn add_to(&self, job: &mut JobBuilder, scope: Scope, shell: Shell) -> Result<(), PlanError> {
        for cell in self.matrix.cells() {
            let item = self.work_item(Scope { cell: &cell, ..scope }, job, shell)?;
            job.add_item(item).map_err(|error| self.keys.own.place(error))?;
        }
        Ok(())
    }

    fn work_item(
        &self,
        scope: Scope,
        job: &mut JobBuilder,
        shell: Shell,
    ) -> Result<WorkItem<Source>, PlanError> {
        let keys = self.keys;
        let mut tables = device::TABLES.into_iter().filter_map(|key| keys.get(key));
        let table = tables.next();
        if let Some(clash) = table.and(tables.next().or(keys.own.get("payload"))) {
            return Err(clash.key_error("an item has only one of `payload`, `android`, `apple` and `wasm`"));
        }
        let test = table.map(|table| device::read(table, scope)).transpose()?;
        let command = if test.is_some() { keys.get("command") } else { Some(keys.require("command")?) };
        let command = command.map(|node| scope.command(node, shell)).transpose()?;
        let mut item = WorkItem::new(self.name(scope)?, command.unwrap_or_default());
        if let Some(test) = &test {
            item.timeout_seconds = test.test_seconds + SET_UP_SECONDS;
        }
        item.timeout_seconds =
            keys.read("timeout", |node| scope.seconds(node))?.unwrap_or(item.timeout_seconds);
        item.payload = keys.read("payload", |node| {
            let payload = self.fixed_payload.clone().map_or_else(|| payload::read(node, scope), Ok)?;
            job.check_payload(&payload).map_err(|error| node.place(error))?;
            Ok(payload)
        })?;
        item.set_options(self.options(scope, shell)?);
        if let Some((test, table)) = test.zip(table) {
            test.apply(&mut item, shell).map_err(|error| table.place(error))?;
        }
        Ok(item)
    }

    /// The axes that the name does not mention are added to it, so that each cell's name is its own.
    fn name(&self, scope: Scope) -> Result<String, PlanError> {
        let node = self.keys.require("name")?;
        let typed = node.scalar()?;
        let mentioned = |axis: &str| {
            pieces(typed)
                .any(|piece| matches!(piece, Piece::Placeholder(name) if name.eq_ignore_ascii_case(axis)))
        };
        let others = scope.cell.iter().filter(|(axis, _)| !mentioned(axis));
        let others: Vec<String> = others.map(|(axis, value)| format!("{axis}={value}")).collect();
        let name = scope.text(node)?;
        Ok(if others.is_empty() { name } else { format!("{name} ({})", others.join(", ")) })
    }

    fn options(&self, scope: Scope, shell: Shell) -> Result<ItemOptions, PlanError> {
        let keys = self.keys;
        let flag = |key| keys.read(key, |node| scope.boolean(node));
        // Windows codes such as 0xC0000005 are written unsigned and reported signed.
        let exit_code = |node: Node| {
            let code: i64 = scope.integer(node)?;
            let signed = i32::try_from(code).or_else(|_| u32::try_from(code).map(u32::cast_signed));
            signed.map_err(|_| node.expected("an exit code of at most 32 bits"))
        };
        let mut env = scope.cell_as_environment();
        env.extend(scope.map(keys.defaults.and_then(|defaults| defaults.get("env")))?);
        env.extend(scope.map(keys.own.get("env"))?);
        let result_globs = each(keys.get("results"), |node| Ok(scope.glob(node)?.0))?;
        Ok(ItemOptions {
            pre_commands: scope.commands(keys.get("pre_commands"), shell)?,
            post_commands: scope.commands(keys.get("post_commands"), shell)?,
            env,
            expected_exit_code: keys.read("expected_exit_code", exit_code)?.unwrap_or(0),
            test_failure_exit_codes: each(keys.get("test_failure_exit_codes"), exit_code)?,
            expects_results: flag("expects_results")?.unwrap_or(!result_globs.is_empty()),
            result_globs,
            read_payload_results: flag("read_payload_results")?.unwrap_or(false),
            suite: keys.read("suite", |node| scope.text(node))?,
            download_files: each(keys.get("download_files"), |node| scope.text(node))?,
        })
    }
}
