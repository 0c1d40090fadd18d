//! `api-token`: the tokens of people and programs.

use std::time::Duration;

use anyhow::Result;
use reqwest::Method;

use super::client::Client;
use super::output::{self, Output, or_dash};
use crate::access::{ApiToken, ApiTokenName, ApiTokenRequest, NewApiToken, Role};
use crate::error::Error;
use crate::units::age;

#[derive(clap::Subcommand)]
pub enum ApiTokenCommand {
    /// Make a token for the CLI, the API or the dashboard, and print it this once
    Create {
        /// Who or what it is for; events name it
        name: String,
        /// What its holder may do
        #[arg(long)]
        role: Role,
        /// How long it works, such as 12h or 90d [default: until it is revoked]
        #[arg(long, value_parser = humantime::parse_duration, value_name = "DURATION")]
        expires: Option<Duration>,
        #[command(flatten)]
        output: Output,
    },
    /// List them, without their secrets
    List {
        #[command(flatten)]
        output: Output,
    },
    /// Stop a token from working, and end its sessions
    Revoke {
        /// As `muster api-token list` shows it
        name: String,
    },
}

impl ApiTokenCommand {
    pub async fn run(self) -> Result<()> {
        let client = Client::connect()?;
        match self {
            Self::Create { name, role, expires, output } => {
                let expires_in_seconds = expires.map(|lifetime| lifetime.as_secs());
                let request = ApiTokenRequest { name, role, expires_in_seconds };
                let new: NewApiToken = client.post(&["api-tokens"], &request).await?;
                eprintln!(
                    "It is shown this once. Give it to `muster login URL`, MUSTER_TOKEN or the dashboard."
                );
                output.print(&new, |new| format!("{}\n", new.token.expose()))
            }
            Self::List { output } => {
                let tokens: Vec<ApiToken> = client.get(&["api-tokens"], None).await?;
                let head = ["NAME", "ROLE", "AGE", "BY", "EXPIRES"].map(str::to_owned);
                output
                    .print(&tokens, |tokens| output::table([head].into_iter().chain(tokens.iter().map(row))))
            }
            Self::Revoke { name } => {
                let name = ApiTokenName::parse(&name).map_err(Error::into_anyhow)?;
                client.tell(Method::DELETE, &["api-tokens", name.as_str()], None).await?;
                output::line(format!("API token {name} revoked"))
            }
        }
    }
}

fn row(token: &ApiToken) -> [String; 5] {
    let expires = if token.has_expired() { "expired".to_owned() } else { or_dash(token.expires_at) };
    let (name, role) = (token.name.to_string(), token.role.as_str().to_owned());
    [name, role, age(token.created_at), token.created_by.clone(), expires]
}
