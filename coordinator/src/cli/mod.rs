//! The `muster` command. Results go to stdout, and progress and warnings to stderr.

mod api_tokens;
mod archives;
mod backup;
mod client;
mod clusters;
mod credentials;
mod delete;
mod describe;
mod diff;
mod get;
mod image;
mod import;
mod kubeconfig;
mod login;
mod logs;
mod manual;
mod nodes;
pub(crate) mod output;
mod ports;
mod recovery;
mod restore;
mod rollout;
mod rotate;
mod serve;
mod spec_file;
mod tokens;
mod wait;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// Turns stock Linux machines into k3s or k0s clusters, from one line of user-data
#[derive(Parser)]
#[command(name = "muster", version, after_help = "Start with `muster serve`; it says what to do next.")]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the coordinator
    Serve(Box<serve::Serve>),
    /// Check a spec, without a coordinator
    Validate(spec_file::Validate),
    /// Turn a k0sctl.yaml, a k3s config.yaml or a #cloud-config into a spec
    Import(import::Import),
    /// Print the spec's JSON Schema, for editors
    Schema,
    /// Show what a spec would change and restart, node by node
    Diff(diff::Diff),
    /// Create or change a cluster from its spec
    Apply(clusters::Apply),
    /// Print what makes a machine a node of a pool
    UserData(tokens::UserData),
    /// Put the agent and a token into a root folder or a disk image
    Bake(image::Bake),
    /// Show each node's progress until the cluster is ready
    Wait(wait::Wait),
    /// Print an administrator's kubeconfig
    Kubeconfig(kubeconfig::GetKubeconfig),
    /// List clusters, nodes, tokens, certificates or events
    Get(get::Get),
    /// Show a node's state, why it is in it, and its steps; or what a cluster lacks
    Describe(describe::Describe),
    /// Print the log of a node's agent, its commands, or k3s or k0s
    Logs(logs::Logs),
    /// List the ports that a cluster needs open
    Ports(ports::Ports),
    /// Make or revoke enrollment tokens
    #[command(subcommand)]
    Token(tokens::TokenCommand),
    /// Make, list or revoke the tokens of people and programs
    #[command(subcommand)]
    ApiToken(api_tokens::ApiTokenCommand),
    /// Follow, pause, resume or undo the restarts that a change has caused
    #[command(subcommand)]
    Rollout(rollout::RolloutCommand),
    /// Approve, reject, retry, remove or replace a node
    #[command(subcommand)]
    Node(nodes::NodeCommand),
    /// Take, list or delete a cluster's backups
    Backup(backup::Backup),
    /// Rebuild a cluster from a backup
    Restore(restore::Restore),
    /// Back up, restore or move the coordinator itself, or rotate its keys
    Coordinator(recovery::CoordinatorCommand),
    /// Supply k3s or k0s binaries where there is no internet
    #[command(subcommand)]
    Artifact(clusters::ArtifactCommand),
    /// Forget a cluster; its machines keep running
    Delete(delete::Delete),
    /// Remember a coordinator on another machine
    Login(login::Login),
    /// Print a script that completes these commands in a shell
    Completions(manual::Completions),
    /// Write the man pages into a folder
    Man(manual::ManPages),
}

impl Cli {
    pub async fn run(self) -> Result<()> {
        let _ = muster_common::pin::crypto_provider().as_ref().clone().install_default();
        match self.command {
            Command::Serve(command) => command.run().await,
            Command::Validate(command) => command.run(),
            Command::Schema => output::line(format!("{:#}", muster_common::spec::json_schema())),
            Command::Apply(command) => command.run().await,
            Command::UserData(command) => command.run().await,
            Command::Bake(command) => command.run().await,
            Command::Import(command) => command.run(),
            Command::Wait(command) => command.run().await,
            Command::Kubeconfig(command) => command.run().await,
            Command::Get(command) => command.run().await,
            Command::Describe(command) => command.run().await,
            Command::Logs(command) => command.run().await,
            Command::Ports(command) => command.run().await,
            Command::Token(command) => command.run().await,
            Command::ApiToken(command) => command.run().await,
            Command::Node(command) => command.run().await,
            Command::Artifact(command) => command.run().await,
            Command::Delete(command) => command.run().await,
            Command::Diff(command) => command.run().await,
            Command::Backup(command) => command.run().await,
            Command::Restore(command) => command.run().await,
            Command::Coordinator(command) => command.run().await,
            Command::Rollout(command) => command.run().await,
            Command::Login(command) => command.run().await,
            Command::Completions(command) => command.run(),
            Command::Man(command) => command.run(),
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    fn unexplained(command: &clap::Command) -> Vec<String> {
        let own = command.get_arguments().filter(|it| it.get_help().is_none() && !it.is_hide_set());
        let own = own.map(|argument| format!("{} {}", command.get_name(), argument.get_id()));
        own.chain(command.get_subcommands().flat_map(unexplained)).collect()
    }

    #[test]
    fn every_argument_has_help() {
        assert_eq!(unexplained(&super::Cli::command()), [""; 0]);
    }
}
