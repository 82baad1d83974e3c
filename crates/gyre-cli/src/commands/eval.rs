use std::path::PathBuf;

use crate::failure::{Exit, Result};
use crate::output;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("wanted").required(true).multiple(true))]
pub struct Eval {
    project: PathBuf,
    /// Set a property
    #[arg(short, value_name = "NAME=VALUE", value_parser = super::assignment)]
    properties: Vec<(String, String)>,
    /// Run this target first
    #[arg(short, long = "target", value_name = "TARGET", value_delimiter = ';')]
    targets: Vec<String>,
    /// Print the items of this type
    #[arg(long = "item", value_name = "TYPE", value_delimiter = ',', group = "wanted")]
    item_types: Vec<String>,
    /// Print this property
    #[arg(long = "property", value_name = "NAME", value_delimiter = ',', group = "wanted")]
    property_names: Vec<String>,
}

impl Eval {
    pub fn run(self) -> Result {
        match gyre_plan::eval(
            &self.project,
            &self.properties,
            &self.targets,
            &self.item_types,
            &self.property_names,
        )? {
            serde_json::Value::String(value) => output::print(&format!("{value}\n"))?,
            value => output::print(&format!("{value:#}\n"))?,
        }
        Ok(Exit::Passed)
    }
}
