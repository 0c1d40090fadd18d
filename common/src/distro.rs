//! The distros, their versions, and what a node can be in one.

use crate::Invalid;
use crate::text::printable;
use crate::text_type::{checked_string, word_enum};

word_enum!(Distro, "distro", { K3s => "k3s", K0s => "k0s" });

word_enum!(Arch, "architecture", { Amd64 => "amd64", Arm64 => "arm64", Arm => "arm" });

word_enum!(Role, "role", {
    Single => "single",
    Controller => "controller",
    ControllerWorker => "controller+worker",
    Worker => "worker",
});

impl Arch {
    /// The architecture that this program was built for, if muster knows it.
    pub fn of_this_build() -> Option<Self> {
        match std::env::consts::ARCH {
            "x86_64" => Some(Self::Amd64),
            "aarch64" => Some(Self::Arm64),
            "arm" => Some(Self::Arm),
            _ => None,
        }
    }
}

impl Role {
    pub fn is_controller(self) -> bool {
        self != Self::Worker
    }

    pub fn runs_pods(self) -> bool {
        self != Self::Controller
    }
}

checked_string!(
    /// A release tag, such as `v1.34.3+k0s.0` or `v1.35.7-rc1+k3s1`. A missing `v` is added.
    Version,
    check_version
);

impl Version {
    pub fn distro(&self) -> Distro {
        if self.0.contains("+k3s") { Distro::K3s } else { Distro::K0s }
    }

    /// Orders releases: major, minor, patch, whether it is final, and the distro's own count.
    pub fn numbers(&self) -> [u32; 5] {
        let mut numbers = self.0.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok());
        let [major, minor, patch] = [(); 3].map(|()| numbers.next().unwrap_or(0));
        [major, minor, patch, u32::from(!self.0.contains('-')), numbers.next_back().unwrap_or(0)]
    }

    /// Kubernetes' minor version: 34 for 1.34.3.
    pub fn minor(&self) -> u32 {
        self.0.split('.').nth(1).and_then(|minor| minor.parse().ok()).unwrap_or(0)
    }
}

pub(crate) fn is_number(text: &str) -> bool {
    (1..=4).contains(&text.len()) && text.chars().all(|c| c.is_ascii_digit())
}

fn check_version(text: &str) -> Result<String, Invalid> {
    let lower = text.trim().to_ascii_lowercase();
    let bare = lower.strip_prefix('v').unwrap_or(&lower);
    let valid = bare.split_once('+').is_some_and(|(kubernetes, build)| {
        let (numbers, pre) = kubernetes.split_once('-').unwrap_or((kubernetes, "0"));
        numbers.split('.').count() == 3
            && numbers.split('.').all(is_number)
            && pre
                .split(['.', '-'])
                .all(|part| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric()))
            && build.strip_prefix("k3s").or_else(|| build.strip_prefix("k0s.")).is_some_and(is_number)
    });
    if valid && bare.len() < 64 {
        Ok(format!("v{bare}"))
    } else {
        Err(Invalid(format!(
            "`{}` is not a release; write one like v1.34.3+k3s1 or v1.34.3+k0s.0",
            printable(text, 64)
        )))
    }
}
