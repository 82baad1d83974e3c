use std::path::PathBuf;

use gyre_agent::calls::{CALLS_VARIABLE, Call};
use gyre_api::attempt::Metric;

use crate::failure::{Exit, Failure, Result};

#[derive(clap::Subcommand)]
pub enum Item {
    /// Have the whole item run again, on another machine if there is one
    #[command(alias = "request-infra-retry")]
    Retry { reason: Option<String> },
    /// Have the machine rebooted once the item's results are stored
    #[command(alias = "request-reboot")]
    Reboot { reason: Option<String> },
    /// Record a number
    #[command(alias = "send-metric")]
    Metric {
        name: String,
        #[arg(allow_negative_numbers = true, value_parser = finite)]
        value: f64,
        #[arg(value_name = "DIMENSION=VALUE", value_parser = super::assignment)]
        dimensions: Vec<(String, String)>,
    },
}

fn finite(text: &str) -> std::result::Result<f64, &'static str> {
    text.trim()
        .parse()
        .ok()
        .filter(|value: &f64| value.is_finite())
        .ok_or("that is not a number such as 12.5")
}

impl Item {
    pub fn run(self) -> Result {
        let outside = || {
            Failure::bad_input(format!("this works only inside a work item, where {CALLS_VARIABLE} is set"))
        };
        let path = PathBuf::from(std::env::var_os(CALLS_VARIABLE).ok_or_else(outside)?);
        let call = match self {
            Self::Retry { reason } => Call::Retry(reason.unwrap_or_default()),
            Self::Reboot { reason } => Call::Reboot(reason.unwrap_or_default()),
            Self::Metric { name, value, dimensions } => {
                Call::Metric(Metric { name, value, dimensions: dimensions.into_iter().collect() })
            }
        };
        call.append_to(&path).map_err(Failure::cannot_write(&path))?;
        Ok(Exit::Passed)
    }
}
