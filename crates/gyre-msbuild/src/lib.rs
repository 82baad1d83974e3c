//! The MSBuild language: evaluation, targets and the built-in tasks.
//!
//! An [`Engine`] evaluates project files into [`Project`]s and runs their targets. It has no SDKs and no
//! network of its own: both come from its [`Host`].
//!
//! Text is *escaped* (`%3B` for a `;` that separates nothing) everywhere inside this crate, as it is in
//! MSBuild. Public functions give plain text unless their names say `escaped`.

mod build;
mod condition;
mod engine;
mod error;
mod escape;
mod evaluate;
mod expand;
mod functions;
mod glob;
mod item;
mod names;
mod paths;
mod project;
mod schema;
mod tasks;
mod xml;

pub use condition::boolean as parse_boolean;
pub use engine::{Engine, Host, Level, LogEntry};
pub use error::{Error, Location, Result};
pub use escape::{TYPED_PAIR, escape, unescape};
pub use functions::time::parse_time_span;
pub use item::{Item, WELL_KNOWN_METADATA};
pub use paths::full_path;
pub use project::Project;
