use std::io;
use std::path::Path;
use std::sync::Arc;

use gyre_msbuild::{Engine, Host, Result};
use serde_json::{Map, Value};

struct Bare;

impl Host for Bare {
    fn sdk_file(&self, _sdk: &str, _file: &str) -> Option<&str> {
        None
    }

    fn download(&self, url: &str, into: &mut dyn io::Write) -> io::Result<()> {
        write!(into, "from {url}")
    }
}

pub fn engine() -> Engine {
    Engine::new(Arc::new(Bare), [])
}

/// Builds a project's default targets, and gives its `Out` items with their metadata `A`, `B` and `C`.
pub fn outputs(path: &Path) -> Result<Vec<Value>> {
    let mut engine = engine();
    let mut project = engine.evaluate(path, &[])?;
    engine.build(&mut project, &[])?;
    let items = project.items("Out").iter();
    Ok(items.map(|item| entry(|name| item.metadata(name, project.directory()).into())).collect())
}

pub fn entry(field: impl Fn(&str) -> String) -> Value {
    let fields = ["Identity", "A", "B", "C"].into_iter().map(|name| (name.to_owned(), field(name).into()));
    fields.filter(|(_, value): &(_, Value)| value != "").collect::<Map<_, _>>().into()
}
