//! Taking Kubernetes' chains out of iptables, and leaving every other rule as it is.

use std::path::Path;

use anyhow::{Context, Result};

use crate::state::Store;
use crate::system::{Command, Root, fs, programs};

const CHAINS: [&str; 4] = ["KUBE-", "CNI-", "FLANNEL-", "cali-"];
/// How the comments begin on what they add to built-in chains.
const COMMENTS: [&str; 4] =
    ["flanneld ", "cali:", "kube-router ", "rule to explicitly ACCEPT traffic that compl"];
/// The machine itself may have no iptables.
const BUNDLED: [&str; 2] = ["/var/lib/k0s/bin", "/var/lib/rancher/k3s/data/current/bin/aux"];

/// Returns what went wrong.
pub async fn clear(root: &Root, store: &Store) -> Vec<anyhow::Error> {
    let mut failures = Vec::new();
    // The distro may have chosen the other backend than the machine's.
    let names =
        ["iptables", "ip6tables"].map(|family| ["", "-nft", "-legacy"].map(|way| format!("{family}{way}")));
    for name in names.as_flattened() {
        let save = format!("{name}-save");
        let bundled = BUNDLED.iter().map(|folder| root.at(folder).join(&save)).filter(|path| path.is_file());
        for save in bundled.chain(programs::find(root, &save)) {
            let restore = save.with_file_name(format!("{name}-restore"));
            failures.extend(clear_with(&save, &restore, &store.path("iptables")).await.err());
        }
    }
    failures
}

async fn clear_with(save: &Path, restore: &Path, scratch: &Path) -> Result<()> {
    // If it fails, the kernel lacks this backend, and so holds no rules.
    let script = removals(&Command::new(save).run().await.unwrap_or_default());
    if !script.is_empty() {
        fs::publish(scratch, script.as_bytes())?;
        let removal = Command::new(restore).arg("--noflush").arg(scratch).run().await;
        removal.context("cannot remove the iptables rules")?;
    }
    Ok(())
}

fn removals(saved: &str) -> String {
    let is_own = |chain: &str| CHAINS.iter().any(|start| chain.starts_with(start));
    let leads_to_own = |rule: &str| {
        let words: Vec<&str> = rule.split(' ').collect();
        words.windows(2).any(|pair| matches!(pair[0], "-j" | "-g") && is_own(pair[1]))
            || COMMENTS.iter().any(|start| rule.contains(&format!("--comment \"{start}")))
    };
    let mut script = String::new();
    for table in format!("\n{saved}").split("\n*").skip(1) {
        let rules = table.lines().filter_map(|line| line.strip_prefix("-A "));
        let rules =
            rules.filter(|rule| !is_own(rule) && leads_to_own(rule)).map(|rule| format!("-D {rule}\n"));
        let chains = table.lines().filter_map(|line| line.strip_prefix(':')?.split(' ').next());
        let chains = chains.filter(|chain| is_own(chain));
        // Declaring a chain empties it.
        let emptied = chains.clone().map(|chain| format!(":{chain} - [0:0]\n"));
        let steps: String = emptied.chain(rules).chain(chains.map(|chain| format!("-X {chain}\n"))).collect();
        if !steps.is_empty() {
            script += &format!("*{}\n{steps}COMMIT\n", table.lines().next().unwrap_or_default());
        }
    }
    script
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_only_what_kubernetes_added() {
        let saved = "# Generated\n*raw\n:OUTPUT ACCEPT [0:0]\nCOMMIT\n*filter\n:INPUT DROP [0:0]\n:KUBE-FIREWALL - [0:0]\n\
                     :DOCKER - [0:0]\n-A INPUT -j KUBE-FIREWALL\n-A INPUT -m comment --comment \"for KUBE-API\" -j ACCEPT\n\
                     -A INPUT -m comment --comment \"flanneld forward\" -j ACCEPT\n-A KUBE-FIREWALL -j DROP\nCOMMIT\n";
        let expected = "*filter\n:KUBE-FIREWALL - [0:0]\n-D INPUT -j KUBE-FIREWALL\n\
                        -D INPUT -m comment --comment \"flanneld forward\" -j ACCEPT\n-X KUBE-FIREWALL\nCOMMIT\n";
        assert_eq!(removals(saved), expected);
    }
}
