//! Commands that would come to grief under muster: some must not be carried over, and some must not repeat.

#[derive(Clone, Copy, PartialEq)]
pub enum Hazard {
    Installs,
    Reboots,
}

const INSTALLERS: [&str; 7] =
    ["get.k3s.io", "k3s-install.sh", "INSTALL_K3S_", "K3S_TOKEN=", "K3S_URL=", "get.k0s.sh", "get.rke2.io"];
pub const SERVICES: [&str; 4] = ["k3s", "k3s-agent", "k0scontroller", "k0sworker"];
/// Words that a command may follow.
const PREFIXES: &str = "sudo doas env exec nohup sh bash if then else do until while ! {";

impl Hazard {
    pub fn of(script: &str) -> Option<Self> {
        let installs = |words: Vec<&str>| match words[..] {
            ["k3sup", ..] | ["kubeadm", "init" | "join", ..] | ["k0sctl", "apply", ..] => true,
            ["k3s", "server" | "agent", ..] | ["k0s", "install" | "start" | "controller" | "worker", ..] => {
                true
            }
            ["systemctl", "start" | "restart" | "enable", ref units @ ..] => {
                units.iter().any(|unit| SERVICES.contains(&unit.trim_end_matches(".service")))
            }
            _ => false,
        };
        let reboots = |words: Vec<&str>| {
            matches!(
                words[..],
                ["reboot" | "poweroff" | "halt" | "shutdown", ..]
                    | ["systemctl", "reboot" | "poweroff", ..]
                    | ["init", "0" | "6"]
            )
        };
        if lines(script).any(|line| INSTALLERS.iter().any(|mark| line.contains(mark)))
            || commands(script).any(installs)
        {
            return Some(Self::Installs);
        }
        commands(script).any(reboots).then_some(Self::Reboots)
    }

    pub fn advice(self) -> &'static str {
        match self {
            Self::Installs => {
                "this installs or starts Kubernetes, and would found a second cluster; muster does that itself"
            }
            Self::Reboots => {
                "a script that is cut off runs again, so this would reboot without end; reboot before the agent is installed"
            }
        }
    }
}

/// Whether the script starts this program, in whatever folder.
pub fn runs(script: &str, path: &str) -> bool {
    commands(script).any(|words| words.first() == Some(&program(path)))
}

/// For `hooks.apply.after`, which runs again whenever `host` changes. The mark goes with those of `host.run`.
pub fn once(name: &str, script: &str) -> String {
    let mark = format!("/var/lib/muster/run/{name}.done");
    format!(
        "[ ! -e {mark} ] || exit 0  # only once\ntrap '[ $? != 0 ] || touch {mark}' EXIT\n{}\n",
        script.trim_end_matches('\n')
    )
}

fn lines(script: &str) -> impl Iterator<Item = &str> {
    script.lines().filter(|line| !line.trim_start().starts_with('#'))
}

fn commands(script: &str) -> impl Iterator<Item = Vec<&str>> {
    lines(script).flat_map(|line| line.split([';', '|', '&', '(', ')'])).map(words)
}

/// From the program's own name on.
fn words(command: &str) -> Vec<&str> {
    let words = command.split_whitespace().map(|word| word.trim_matches(['"', '\'']));
    let leads_up = |word: &&str| {
        word.starts_with('-')
            || word.contains('=')
            || PREFIXES.split(' ').any(|prefix| prefix == program(word))
    };
    let mut words: Vec<_> =
        words.map(|word| word.trim_start_matches("ExecStart=")).skip_while(leads_up).collect();
    if let Some(first) = words.first_mut() {
        *first = program(first);
    }
    words
}

fn program(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hazard_is_a_command_and_not_a_word() {
        for (script, hazard) in [
            ("curl -sfL https://get.k3s.io | sh -", Some(Hazard::Installs)),
            ("sudo /usr/local/bin/k0s install controller", Some(Hazard::Installs)),
            ("ExecStart=/usr/bin/k3s server", Some(Hazard::Installs)),
            ("systemctl enable --now k3s.service", Some(Hazard::Installs)),
            ("apt-get -y upgrade && sudo reboot", Some(Hazard::Reboots)),
            ("sh -c 'shutdown -r now'", Some(Hazard::Reboots)),
            ("echo the k3s server needs no reboot", None),
            ("# from get.k3s.io\nk0s kubectl get nodes", None),
        ] {
            assert!(Hazard::of(script) == hazard, "{script}");
        }
    }
}
