//! `token`, and the arguments that name a pool's token.

mod user_data;

use std::str::FromStr;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use muster_common::ids::{NodeName, TokenId};
use muster_common::spec::Vars;
use muster_common::token::EnrollmentToken;
use reqwest::Method;

use super::client::Client;
use super::output::{self, Output};
use crate::fleet::{NewToken, TokenRequest, UserDataRequest};

pub use user_data::UserData;

#[derive(Clone)]
pub struct PoolPath {
    cluster: String,
    pool: String,
}

impl FromStr for PoolPath {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.split_once('/').filter(|(cluster, pool)| !cluster.is_empty() && !pool.is_empty());
        let (cluster, pool) = parts.ok_or("expected CLUSTER/POOL, such as demo/workers")?;
        Ok(Self { cluster: cluster.to_owned(), pool: pool.to_owned() })
    }
}

impl PoolPath {
    pub fn route<'a>(&'a self, last: &'a str) -> [&'a str; 5] {
        ["clusters", &self.cluster, "pools", &self.pool, last]
    }
}

fn parse_var(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("expected NAME=VALUE")
}

/// Which of a pool's tokens is meant.
#[derive(clap::Args)]
pub struct TokenChoice {
    /// Name the node, and give it a single-use token of its own
    #[arg(long, value_name = "NODE")]
    name: Option<NodeName>,
    /// Set a variable for templates and commands; repeat it for several
    #[arg(long = "var", value_name = "K=V", value_parser = parse_var)]
    vars: Vec<(String, String)>,
    /// Use this token from `muster token create`
    #[arg(long, value_name = "ID", conflicts_with_all = ["name", "vars"])]
    token_id: Option<TokenId>,
}

impl TokenChoice {
    pub fn into_request(self) -> Result<UserDataRequest> {
        let mut vars = Vars::new();
        for (name, value) in self.vars {
            ensure!(vars.insert(name.clone(), value).is_none(), "--var {name} is given twice");
        }
        Ok(UserDataRequest { name: self.name, vars, token_id: self.token_id, ..UserDataRequest::default() })
    }
}

#[derive(clap::Subcommand)]
pub enum TokenCommand {
    /// Make a token for a pool, with limits that its shared one does not have
    Create {
        /// The pool that its machines join
        #[arg(value_name = "CLUSTER/POOL")]
        pool: PoolPath,
        /// How long it admits machines, such as 12h or 30d
        #[arg(long, value_parser = humantime::parse_duration, value_name = "DURATION")]
        expires: Option<Duration>,
        /// How many machines it admits
        #[arg(long, value_name = "N")]
        uses: Option<u32>,
        #[command(flatten)]
        output: Output,
    },
    /// Stop a token from admitting machines; those that it admitted stay
    Revoke {
        /// As in `muster get tokens`; the whole token works too
        id: String,
    },
}

impl TokenCommand {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Create { pool, expires, uses, output } => {
                let request =
                    TokenRequest { expires_in_seconds: expires.map(|lifetime| lifetime.as_secs()), uses };
                let new: NewToken = Client::connect()?.post(&pool.route("tokens"), &request).await?;
                eprintln!(
                    "Its user-data: muster user-data {}/{} --token-id {}",
                    pool.cluster, pool.pool, new.status.id
                );
                output.print(&new, |new| format!("{}\n", new.token.expose()))
            }
            Self::Revoke { id } => {
                let id = id.parse::<TokenId>().or_else(|_| id.parse().map(|token: EnrollmentToken| token.id));
                let id = id.map_err(|_| {
                    anyhow!("that is neither a token nor a token's id; see `muster get tokens`")
                })?;
                Client::connect()?.tell(Method::DELETE, &["tokens", id.as_str()], None).await?;
                output::line(format!("token {id} revoked"))
            }
        }
    }
}
