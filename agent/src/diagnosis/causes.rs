//! The table of known causes. Where several fit, the first counts, so roots come before their effects.

use muster_common::wire::Check;

use super::{Cause, Scope};

/// Lines that hold a sign, but tell of someone else's trouble or of none.
pub const HARMLESS: &[&str] = &[
    "level=debug",
    // A server, about a client.
    "unable to authenticate the request",
    "tls handshake error",
    "rejected connection",
    // A pod's trouble is not its node's.
    "pod=",
    "pullimage",
    "failed calling webhook",
    // Things that a distro does without.
    "telemetry",
    "update-prober",
    "modprobe",
    "failed to set sysctl",
];

pub const CAUSES: &[Cause] = &[
    Cause {
        scope: Scope::Distro,
        signs: &["inotify*too many open files", "inotify_add_watch*no space left"],
        check: None,
        cause: "the kernel's inotify limits are used up",
        fix: "raise fs.inotify.max_user_instances and fs.inotify.max_user_watches with `host.sysctl`",
    },
    Cause {
        scope: Scope::Anywhere,
        signs: &["no space left on device"],
        check: None,
        cause: "a disk is full",
        fix: "free some space or enlarge the disk; `df -h` and `df -i` on the node show which one",
    },
    Cause {
        scope: Scope::Anywhere,
        signs: &["read-only file system"],
        check: Some(Check::Disk),
        cause: "a filesystem that it must write to is read-only",
        fix: "remount it with `rw`, or mount a volume there with `host.volumes`; after a disk error, \
              `dmesg` says why",
    },
    Cause {
        scope: Scope::Distro,
        signs: &["fork/exec /var/lib/*permission denied", "exec /var/lib/rancher/*permission denied"],
        check: Some(Check::Disk),
        cause: "programs in its data folder may not be run",
        fix: "mount that filesystem without `noexec`; with SELinux, run `restorecon -R` on the folder",
    },
    Cause {
        scope: Scope::Anywhere,
        signs: &["exec format error"],
        check: None,
        cause: "a program is built for another architecture, or is damaged",
        fix: "supply the build for this machine; for k3s or k0s, with `muster artifact add --arch`",
    },
    Cause {
        scope: Scope::Anywhere,
        signs: &[
            "killed by the oom killer",
            "failed with result 'oom-kill'",
            "fatal error: runtime: out of memory",
        ],
        check: Some(Check::Memory),
        cause: "the machine has run out of memory",
        fix: "give it more memory, or run less on it",
    },
    Cause {
        scope: Scope::Distro,
        signs: &["failed to find memory cgroup"],
        check: Some(Check::Cgroups),
        cause: "the kernel was booted without the memory cgroup",
        fix: "add `cgroup_enable=memory cgroup_memory=1` to the kernel's command line, and reboot",
    },
    Cause {
        scope: Scope::Distro,
        signs: &["configured to not run on a host using cgroup v1"],
        check: Some(Check::Cgroups),
        cause: "this release's kubelet refuses cgroup v1",
        fix: "boot with `systemd.unified_cgroup_hierarchy=1`, or set the kubelet's `failCgroupV1` to false",
    },
    Cause {
        scope: Scope::Distro,
        signs: &["pre-flight checks failed, check out"],
        check: Some(Check::Cgroups),
        cause: "k0s's own checks reject this machine",
        fix: "run `k0s sysinfo` on the node, and mend what it marks as rejected",
    },
    Cause {
        scope: Scope::Distro,
        signs: &["running with swap on is not supported"],
        check: None,
        cause: "swap is on, and the kubelet is set to refuse that",
        fix: "turn swap off, or set the kubelet's `failSwapOn` to false",
    },
    Cause {
        scope: Scope::Distro,
        signs: &["invalid kernel flag"],
        check: None,
        cause: "the kubelet protects kernel defaults, and a sysctl differs from what it expects",
        fix: "set the values that the log names with `host.sysctl`, or turn `protect-kernel-defaults` off",
    },
    Cause {
        scope: Scope::Distro,
        signs: &["snapshotter cannot be enabled for"],
        check: None,
        cause: "containerd's snapshotter does not work on the data folder's filesystem",
        fix: "mount ext4 or xfs there with `host.volumes`, or set `snapshotter: native` in `config`",
    },
    Cause {
        scope: Scope::Distro,
        signs: &["bind: address already in use"],
        check: Some(Check::Ports),
        cause: "another program holds a port that it needs",
        fix: "stop that program; the log names the port, and `ss -lntup` on the node its holder",
    },
    Cause {
        scope: Scope::Distro,
        signs: &["bind: cannot assign requested address"],
        check: None,
        cause: "the machine no longer has the address that it is set to listen on",
        fix: "give the machine that address back, or correct `nodeIP`",
    },
    Cause {
        scope: Scope::Distro,
        signs: &["x509: certificate has expired or is not yet valid: current time * is before"],
        check: Some(Check::Clock),
        cause: "this machine's clock is behind, so certificates are not valid yet",
        fix: "set the clock, or turn on time synchronization",
    },
    Cause {
        scope: Scope::Distro,
        signs: &["x509: certificate has expired or is not yet valid: current time * is after"],
        check: Some(Check::Clock),
        cause: "a certificate has expired by this machine's clock",
        fix: "check the clock; if it is right, `muster get certificates` shows which node's has lapsed",
    },
    Cause {
        scope: Scope::Distro,
        signs: &["failed to verify certificate: x509: certificate is valid for"],
        check: None,
        cause: "a server's certificate lacks the name or address that it is reached by",
        fix: "put that name in `endpoint`, or in `tls-san` (k3s) or `api.sans` (k0s) under `config`",
    },
    Cause {
        scope: Scope::Distro,
        signs: &["token ca hash does not match"],
        check: None,
        cause: "the server that it reaches has another cluster's CA",
        fix: "check that `endpoint` leads to this cluster's controllers, and that a balancer passes TLS \
              through",
    },
    Cause {
        scope: Scope::Distro,
        signs: &["node password rejected"],
        check: None,
        cause: "the cluster holds another machine's password for this node's name",
        fix: "delete the old Node with `kubectl delete node`, or use `muster node replace` for a machine \
              that was reinstalled",
    },
    Cause {
        scope: Scope::Distro,
        signs: &["worker node credentials are invalid"],
        check: None,
        cause: "the cluster no longer accepts this worker's credentials",
        fix: "enroll the machine anew with `muster node replace`",
    },
    Cause {
        scope: Scope::Distro,
        signs: &[
            "error: *configmaps*worker-config-*not found",
            "error: *configmaps*worker-config-*forbidden",
        ],
        check: None,
        cause: "the controllers have no worker profile of this name for this minor version",
        fix: "bring the controllers to this version first, and check `--profile` against `workerProfiles`",
    },
    Cause {
        scope: Scope::Distro,
        signs: &["unknown 'kubernetes.io' or 'k8s.io' labels"],
        check: None,
        cause: "the kubelet was given a label that it may not set on itself",
        fix: "move that label from `flags` or `config` to `labels`, which a controller applies",
    },
    Cause {
        scope: Scope::Distro,
        signs: &["unknown flag: --", "flag provided but not defined"],
        check: None,
        cause: "it was given a flag that this release or role does not have",
        fix: "remove the flag that the log names from `flags` or `config`, or from a drop-in of its service",
    },
    Cause {
        scope: Scope::Distro,
        signs: &["invalid node config", "failed to load node config"],
        check: None,
        cause: "k0s rejects its configuration",
        fix: "correct the key of `config` that the log names, and apply the spec again",
    },
    Cause {
        scope: Scope::Distro,
        signs: &["must share the same ip version"],
        check: None,
        cause: "the pod range, the service range and the node's address are not of the same IP families",
        fix: "give all three the same families; a node of a dual-stack cluster needs an address of each",
    },
    Cause {
        scope: Scope::ControlPlane,
        signs: &["critical configuration value mismatch"],
        check: None,
        cause: "a setting that all servers must share differs from the cluster's",
        fix: "give this pool the same `config` as the other controllers; the log names the keys",
    },
    Cause {
        scope: Scope::ControlPlane,
        signs: &["encrypted with different token"],
        check: None,
        cause: "its datastore holds another cluster's data",
        fix: "point `datastore-endpoint` at an empty database, or bring this cluster's own back with \
              `muster restore`",
    },
    Cause {
        scope: Scope::ControlPlane,
        signs: &["newer than datastore"],
        check: None,
        cause: "a CA or credential file was changed after the cluster was founded",
        fix: "delete the files that the log names; k3s then restores them from its datastore",
    },
    Cause {
        scope: Scope::ControlPlane,
        signs: &["duplicate node name found", "has already been bootstrapped", "peer urls already exists"],
        check: None,
        cause: "etcd still lists an earlier member with this name or address",
        fix: "take the earlier member out with `muster node remove`; if that is this node, use `muster \
              node replace`",
    },
    Cause {
        scope: Scope::ControlPlane,
        signs: &["failed to synchronize etcd config with existing cluster"],
        check: None,
        cause: "etcd did not admit it, which it refuses while a listed member is down",
        fix: "bring the other controllers up, or take a dead one out with `muster node remove`; their logs \
              have etcd's reason",
    },
    Cause {
        scope: Scope::ControlPlane,
        signs: &["permanently removed from the cluster"],
        check: None,
        cause: "etcd has removed this member",
        fix: "enroll the machine anew with `muster node replace`",
    },
    Cause {
        scope: Scope::ControlPlane,
        signs: &["this server is*not a member of the etcd cluster"],
        check: None,
        cause: "etcd knows this server by another address",
        fix: "give the machine its earlier address back, or use `muster node replace`",
    },
    Cause {
        scope: Scope::ControlPlane,
        signs: &["cluster id mismatch"],
        check: None,
        cause: "its etcd and a peer's belong to different clusters",
        fix: "use `muster node replace` on the controller whose data is from another founding",
    },
    Cause {
        scope: Scope::Distro,
        signs: &["mvcc: database space exceeded"],
        check: None,
        cause: "etcd's database has reached its quota",
        fix: "compact and defragment etcd and disarm its alarm, or raise `quota-backend-bytes`",
    },
    Cause {
        scope: Scope::ControlPlane,
        signs: &["walpb: crc mismatch", "wal: crc mismatch"],
        check: None,
        cause: "etcd's data on this machine is damaged",
        fix: "use `muster node replace` if the other controllers have quorum, and else `muster restore`",
    },
    Cause {
        scope: Scope::Distro,
        signs: &["proxyconnect tcp"],
        check: None,
        cause: "its proxy cannot be reached",
        fix: "correct `proxy`, or exclude the address that the log names from it",
    },
    Cause {
        scope: Scope::Anywhere,
        signs: &[
            "could not resolve host",
            "temporary failure resolving",
            "temporary failure in name resolution",
            "dial tcp: lookup *no such host",
        ],
        check: None,
        cause: "a host name does not resolve",
        fix: "check the name in the log, and the machine's name servers",
    },
    Cause {
        scope: Scope::Step,
        signs: &["could not get lock /var/lib/", "unable to lock database"],
        check: None,
        cause: "another program holds the package manager's lock",
        fix: "install with `host.packages`, which waits for the lock",
    },
    Cause {
        scope: Scope::Step,
        signs: &["returned error: 429", "error 429: too many requests"],
        check: None,
        cause: "a server limits how often it may be asked",
        fix: "fetch the file once for all nodes, with a URL in `host.files`",
    },
    Cause {
        scope: Scope::Step,
        signs: &["(exit status: 127)"],
        check: None,
        cause: "a command that it calls is not installed",
        fix: "install it with `host.packages`, or correct its name",
    },
];
