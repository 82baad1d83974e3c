//! An item's table `android`, `apple` or `wasm`.

use gyre_core::job::Shell;

use super::node::{Node, each};
use super::payload;
use super::quote::CommandLine;
use super::scope::Scope;
use crate::PlanError;
use crate::device_test::{DEFAULT_TEST_SECONDS, DeviceTest, Platform};

pub(super) const TABLES: [&str; 3] = ["android", "apple", "wasm"];

pub(super) fn read(table: Node, scope: Scope) -> Result<DeviceTest, PlanError> {
    let own: &[&str] = match table.key {
        "android" => &["package", "instrumentation", "device_output"],
        "apple" => &["target", "test_runner", "reset_simulator", "launch_timeout", "xcode"],
        _ => &["engine", "browser", "file"],
    };
    table.table(&[&["app", "test_timeout", "arguments"], own].concat())?;
    let require = |key| table.get(key).ok_or_else(|| table.error(format!("`{}` has no `{key}`", table.key)));
    let text = |key| table.get(key).map(|node| scope.text(node)).transpose();
    let flag = |key| table.get(key).map(|node| scope.boolean(node)).transpose();
    let seconds = |key| table.get(key).map(|node| scope.seconds(node)).transpose();
    let platform = match (table.key, text("engine")?, text("browser")?) {
        ("android", ..) => Platform::Android {
            package: text("package")?.unwrap_or_default(),
            instrumentation: text("instrumentation")?.unwrap_or_default(),
            device_output: text("device_output")?.unwrap_or_default(),
        },
        ("apple", ..) => Platform::Apple {
            target: scope.text(require("target")?)?,
            has_runner: flag("test_runner")?.unwrap_or(true),
            resets: flag("reset_simulator")?.unwrap_or(false),
            launch_seconds: seconds("launch_timeout")?,
            xcode: text("xcode")?.unwrap_or_default(),
        },
        (_, Some(name), None) => Platform::Engine { name, file: text("file")? },
        (_, None, Some(name)) => Platform::Browser { name, file: text("file")? },
        _ => return Err(table.expected("a table with either `engine` or `browser`")),
    };
    let mut arguments = CommandLine::new(Shell::Posix);
    each(table.get("arguments"), |word| {
        arguments.push_code(" ");
        arguments.push_value(&scope.text(word)?).map_err(|why| word.error(why))
    })?;
    Ok(DeviceTest {
        app: payload::path(require("app")?, scope)?,
        platform,
        test_seconds: seconds("test_timeout")?.unwrap_or(DEFAULT_TEST_SECONDS),
        arguments: arguments.finish(),
    })
}
