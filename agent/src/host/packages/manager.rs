//! Which package manager a system has, and how each is called.

use muster_common::wire::Package;

use crate::system::{Root, programs};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Manager {
    Apt,
    Dnf,
    Yum,
    Zypper,
    Apk,
    RpmOstree,
}

/// A configuration file that is there already, as an early one of the spec is, stays.
macro_rules! apt_install {
    ($options:literal) => {
        concat!(
            "apt-get install -y -q -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-confdef ",
            "-o Dpkg::Options::=--force-confold ",
            $options
        )
    };
}

impl Manager {
    pub fn detect(root: &Root) -> Option<Self> {
        let is_installed = |manager: &Self| programs::find(root, manager.program()).is_some();
        if root.at("/run/ostree-booted").exists() {
            return Some(Self::RpmOstree).filter(is_installed);
        }
        // Another family's manager may be installed as a mere tool.
        let mut release = root.text("/etc/os-release");
        if release.is_empty() {
            release = root.text("/usr/lib/os-release");
        }
        let ids: String =
            release.lines().filter(|line| line.starts_with("ID=") || line.starts_with("ID_LIKE=")).collect();
        let is_native = |manager: &Self| manager.families().iter().any(|family| ids.contains(family));
        let mut installed =
            [Self::Apt, Self::Dnf, Self::Yum, Self::Zypper, Self::Apk].into_iter().filter(is_installed);
        installed.clone().find(is_native).or_else(|| installed.next())
    }

    fn families(self) -> &'static [&'static str] {
        match self {
            Self::Apt => &["debian", "ubuntu"],
            Self::Dnf | Self::Yum | Self::RpmOstree => &["fedora", "rhel", "centos", "amzn"],
            Self::Zypper => &["suse"],
            Self::Apk => &["alpine"],
        }
    }

    pub fn program(self) -> &'static str {
        self.install().split(' ').next().unwrap_or_default()
    }

    /// The field of a package that holds its name for this manager.
    pub fn field(self) -> &'static str {
        match self {
            Self::Apt => "apt",
            Self::Dnf | Self::Yum | Self::RpmOstree => "dnf",
            Self::Zypper => "zypper",
            Self::Apk => "apk",
        }
    }

    pub fn names(self, package: &Package) -> impl Iterator<Item = &str> {
        package.names(match self {
            Self::Apt => &package.apt,
            Self::Dnf | Self::Yum | Self::RpmOstree => &package.dnf,
            Self::Zypper => &package.zypper,
            Self::Apk => &package.apk,
        })
    }

    /// Refreshes the indexes, and finishes what an interrupted run has left `unfinished`.
    pub fn preparations(self, unfinished: bool) -> &'static [&'static str] {
        match (self, unfinished) {
            (Self::Apt, false) => &["apt-get update -q"],
            (Self::Apt, true) => &[
                "dpkg --force-confdef --force-confold --configure -a",
                "apt-get update -q",
                apt_install!("--fix-broken --no-remove"),
            ],
            (Self::Apk, false) => &["apk update"],
            (Self::Apk, true) => &["apk update", "apk fix"],
            (Self::Zypper, _) => &["zypper --non-interactive refresh"],
            (Self::Dnf | Self::Yum | Self::RpmOstree, _) => &[],
        }
    }

    /// Asks nothing, and gives up at once on a lock, so that the wait can be shown.
    pub fn install(self) -> &'static str {
        match self {
            // Without the last, apt reads an unknown name with `.` or `+` in it as a regular expression.
            Self::Apt => apt_install!("-o APT::Cmd::Pattern-Only=true"),
            Self::Dnf => "dnf install -y --refresh --setopt=exit_on_lock=True",
            Self::Yum => "yum install -y --setopt=metadata_expire=0 --setopt=exit_on_lock=True",
            Self::Zypper => "zypper --non-interactive install",
            Self::Apk => "apk add --no-progress",
            Self::RpmOstree => "rpm-ostree install -y --idempotent --allow-inactive",
        }
    }

    pub fn environment(self) -> &'static [(&'static str, &'static str)] {
        match self {
            // Ubuntu's needrestart would otherwise restart services, and the distro's among them.
            Self::Apt => &[("DEBIAN_FRONTEND", "noninteractive"), ("NEEDRESTART_SUSPEND", "1")],
            _ => &[],
        }
    }
}
