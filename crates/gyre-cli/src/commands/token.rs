//! `gyre token`.

use gyre_api::token::{Grant, Role, TokenInfo};
use serde_json::json;

use crate::connection::Connection;
use crate::failure::{Exit, Result};
use crate::output::{self, text};

#[derive(clap::Subcommand)]
pub enum Token {
    /// Make a token and print it, this once
    Create {
        /// Says in lists and logs whose it is
        name: String,
        /// admin, submit, read or agent
        #[arg(long, value_parser = role)]
        role: Role,
        /// Limit it to this queue; repeat for more [default: all queues]
        #[arg(long = "queue", value_name = "QUEUE")]
        queues: Vec<String>,
    },
    /// List the tokens, without their secrets
    List,
    /// Make a token useless at once
    Revoke { name: String },
}

fn role(name: &str) -> serde_json::Result<Role> {
    serde_json::from_value(name.to_lowercase().into())
}

impl Token {
    pub fn run(self, json: bool) -> Result {
        let connection = Connection::open()?;
        if connection.local.is_some() {
            let database = connection.home.database();
            output::say(&format!(
                "GYRE_SERVER is not set, so this is about the server of {}",
                database.display()
            ));
        }
        let farm = connection.farm;
        match self {
            Self::Create { name, role, queues } => {
                let new = farm.create_token(&Grant { name, role, queues })?;
                if json { output::print_json(&new)? } else { output::print(&format!("{}\n", new.token))? }
            }
            Self::List if json => output::print_json(&json!({ "tokens": farm.tokens()? }))?,
            Self::List => {
                let row = |TokenInfo { grant, created_at }| {
                    let queues =
                        if grant.queues.is_empty() { "all".to_owned() } else { grant.queues.join(", ") };
                    [
                        text::line(&grant.name),
                        text::variant(&grant.role),
                        text::line(&queues),
                        text::time(created_at),
                    ]
                };
                let rows = farm.tokens()?.into_iter().map(row).collect();
                output::print_table(["TOKEN", "ROLE", "QUEUES", "MADE"], rows, "No tokens.")?;
            }
            Self::Revoke { name } => {
                farm.revoke_token(&name)?;
                output::say(&format!("Revoked {}", text::line(&name)));
                if json {
                    output::print_json(&json!({ "revoked": name }))?;
                }
            }
        }
        Ok(Exit::Passed)
    }
}
