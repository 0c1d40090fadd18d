//! Shell completions and man pages.

use std::fs;
use std::process::Command;

use crate::support::coordinator::outcome;
use crate::support::{Coordinator, assert_says};

#[tokio::test]
async fn bash_completes_commands_and_their_options() {
    let muster = Coordinator::stopped().await;
    fs::write(muster.path("script"), muster.run("completions bash").await.unwrap()).unwrap();
    let complete = |line: &str| {
        let ask = r#"source ./script; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
            _muster muster "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}""#;
        let mut bash = Command::new("bash");
        bash.current_dir(muster.home.path()).args(["-c", ask, "bash"]).args(line.split(' '));
        outcome(bash.output().unwrap()).unwrap()
    };
    assert_eq!(complete("muster kubec"), "kubeconfig\n");
    assert_eq!(complete("muster node appr"), "approve\n");
    assert_eq!(complete("muster user-data --form"), "--format\n");

    assert_says(&muster.run("completions zsh").await.unwrap(), "#compdef muster");
    assert_says(&muster.run("completions fish").await.unwrap(), "complete -c muster");
    assert_says(&muster.run("completions csh").await.unwrap_err(), "possible values: bash");
}

#[tokio::test]
async fn each_command_has_a_page_that_holds_nothing_of_the_environment() {
    let muster = Coordinator::stopped().await;
    muster.run("man share/man1").await.unwrap();
    let page = |name: &str| fs::read_to_string(muster.path(&format!("share/man1/{name}.1"))).unwrap();
    assert_says(&page("muster"), r"muster\-serve(1)");
    assert_says(&page("muster-node-approve"), concat!("muster ", env!("CARGO_PKG_VERSION")));
    assert_says(&page("muster-serve"), "MUSTER_LISTEN");
    assert!(!page("muster-serve").contains(&format!(":{}", muster.port)));

    assert_says(&muster.run("man share/man1/muster.1").await.unwrap_err(), "cannot write to share/man1");
}
