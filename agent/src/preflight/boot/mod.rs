//! The kernel's command line, and what puts it together at boot.

mod change;

use crate::system::{Root, programs};

const PI_FILES: [&str; 3] =
    ["/boot/firmware/current/cmdline.txt", "/boot/firmware/cmdline.txt", "/boot/cmdline.txt"];
const EXTLINUX_FILES: [&str; 2] = ["/boot/extlinux/extlinux.conf", "/boot/extlinux.conf"];
const GRUB_MENU: &str = "/boot/grub/grub.cfg";

/// Each word holds only letters, digits and `_.,=`, so that no shell or boot loader reads it as syntax.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Options {
    add: Vec<String>,
    remove: Vec<String>,
}

impl Options {
    /// Raspberry Pi kernels know `cgroup_enable`, which overrides their firmware. Others know only
    /// `cgroup_disable`, which must go.
    pub fn enabling(controllers: &[&str], booted_with: &[&str]) -> Self {
        let mut options = Self::default();
        for (controller, word) in [
            ("cpuset", "cgroup_enable=cpuset"),
            ("memory", "cgroup_memory=1"),
            ("memory", "cgroup_enable=memory"),
        ] {
            if controllers.contains(&controller) && !booted_with.contains(&word) {
                options.add.push(word.to_owned());
            }
        }
        for word in booted_with.iter().filter(|word| is_plain(word)) {
            let Some(list) = word.strip_prefix("cgroup_disable=") else { continue };
            let others: Vec<&str> = list.split(',').filter(|name| !controllers.contains(name)).collect();
            if others.len() < list.split(',').count() {
                options.remove.push((*word).to_owned());
                options
                    .add
                    .extend((!others.is_empty()).then(|| format!("cgroup_disable={}", others.join(","))));
            }
        }
        options
    }

    pub fn choose_unified_hierarchy(&mut self, booted_with: &[&str]) {
        const UNIFIED: &str = "systemd.unified_cgroup_hierarchy=1";
        let contrary =
            |word: &&&str| word.starts_with("systemd.unified_cgroup_hierarchy=") && **word != UNIFIED;
        let contrary = booted_with.iter().filter(contrary).filter(|word| is_plain(word));
        self.remove.extend(contrary.map(|word| (*word).to_owned()));
        self.add.extend((!booted_with.contains(&UNIFIED)).then(|| UNIFIED.to_owned()));
    }

    /// The part that a command line still needs.
    fn pending(&self, line: &str) -> Self {
        let present = |word: &&String| line.split_whitespace().any(|found| found == *word);
        Self {
            add: self.add.iter().filter(|word| !present(word)).cloned().collect(),
            remove: self.remove.iter().filter(present).cloned().collect(),
        }
    }

    /// Everything else in the line stays as it is, blanks too.
    fn applied_to(&self, line: &str) -> String {
        let kept = line.split_inclusive(char::is_whitespace);
        let kept: String =
            kept.filter(|word| !self.remove.iter().any(|gone| gone == word.trim_end())).collect();
        let ending = &line[line.trim_end().len()..];
        let added: String = self.pending(line).add.iter().map(|word| format!(" {word}")).collect();
        format!("{}{added}{ending}", kept.trim_end())
    }

    fn in_words(&self, place: &str) -> String {
        match (self.add.join(" ").as_str(), self.remove.join(" ").as_str()) {
            (add, "") => format!("add `{add}` to {place}"),
            ("", remove) => format!("remove `{remove}` from {place}"),
            (add, remove) => format!("add `{add}` to {place}, remove `{remove}` if it is there"),
        }
    }

    fn for_grubby(&self) -> Vec<String> {
        let lists = [("--remove-args", &self.remove), ("--args", &self.add)];
        let given = lists.into_iter().filter(|(_, words)| !words.is_empty());
        given.map(|(flag, words)| format!("{flag}={}", words.join(" "))).collect()
    }

    fn for_rpm_ostree(&self) -> Vec<String> {
        let removed = self.remove.iter().map(|word| format!("--delete={word}"));
        removed.chain(self.add.iter().map(|word| format!("--append={word}"))).collect()
    }
}

fn is_plain(word: &str) -> bool {
    word.chars().all(|c| c.is_ascii_alphanumeric() || "_.,=".contains(c))
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Loader {
    RpmOstree,
    Pi(&'static str),
    Grubby,
    DebianGrub,
    Extlinux(&'static str),
    /// Only a person should change it: where, and the command that must follow, if any.
    ByHand(String, &'static str),
}

impl Loader {
    pub fn detect(root: &Root) -> Self {
        let (exists, installed) =
            (|path: &str| root.at(path).is_file(), |name| programs::find(root, name).is_some());
        let by_hand = |place: &str, then| Self::ByHand(place.to_owned(), then);
        let booted_with = root.text("/proc/cmdline");
        // Files of other boot loaders linger. The one in use names the root that this boot has.
        let in_use = |path: &str| {
            let names_root = |word: &str| {
                word.starts_with("root=") && booted_with.split_whitespace().any(|own| own == word)
            };
            root.text(path).split_whitespace().any(names_root)
        };
        if exists("/run/ostree-booted") && installed("rpm-ostree") {
            return Self::RpmOstree;
        }
        if let Some(path) =
            PI_FILES.into_iter().find(|path| in_use(path) && root.text(path).trim().lines().count() == 1)
        {
            return Self::Pi(path);
        }
        if exists("/boot/armbianEnv.txt") {
            return by_hand("`extraargs` in /boot/armbianEnv.txt", "");
        }
        match EXTLINUX_FILES.into_iter().find(|path| exists(path)) {
            // These write the file anew for each kernel.
            Some(_) if installed("update-extlinux") => {
                by_hand("`default_kernel_opts` in /etc/update-extlinux.conf", "update-extlinux")
            }
            Some(_) if installed("u-boot-update") => {
                by_hand("U_BOOT_PARAMETERS in /etc/default/u-boot", "u-boot-update")
            }
            _ if installed("grubby") => Self::Grubby,
            Some(path) if in_use(path) => Self::Extlinux(path),
            _ if installed("update-grub") && in_use(GRUB_MENU) => Self::DebianGrub,
            _ if installed("grub2-mkconfig") => {
                by_hand("GRUB_CMDLINE_LINUX in /etc/default/grub", "grub2-mkconfig -o /boot/grub2/grub.cfg")
            }
            Some(path) => by_hand(&format!("each APPEND line of {path}"), ""),
            None => match PI_FILES.into_iter().find(|path| exists(path)) {
                Some(path) => by_hand(&format!("the one line of {path}"), ""),
                None => by_hand("the kernel's command line in the boot loader's settings", ""),
            },
        }
    }

    pub fn is_safe_to_change(&self) -> bool {
        !matches!(self, Self::ByHand(..))
    }

    pub fn advice(&self, options: &Options) -> String {
        let change = match self {
            Self::RpmOstree => format!("run `rpm-ostree kargs {}`", options.for_rpm_ostree().join(" ")),
            Self::Grubby => {
                format!("run `grubby --update-kernel=ALL '{}'`", options.for_grubby().join("' '"))
            }
            Self::Pi(path) => options.in_words(&format!("the one line of {path}")),
            Self::Extlinux(path) => options.in_words(&format!("each APPEND line of {path}")),
            Self::DebianGrub => {
                options.in_words("GRUB_CMDLINE_LINUX in /etc/default/grub") + ", run `update-grub`"
            }
            Self::ByHand(place, "") => options.in_words(place),
            Self::ByHand(place, then) => format!("{}, run `{then}`", options.in_words(place)),
        };
        change + ", and reboot"
    }
}
