//! Whether something else holds a port that the distro will open.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use muster_common::ports::{Bind, Listener, Protocol, Service};
use muster_common::text::printable;
use muster_common::wire::Check;

use super::{Candidate, Finding};
use crate::system::processes::Process;
use crate::system::{Root, fs};

/// How `/proc/net` writes a TCP socket that listens, and a UDP socket that has no peer.
const WAITING_STATES: [(Protocol, &str); 2] = [(Protocol::Tcp, "0A"), (Protocol::Udp, "07")];

struct Socket {
    protocol: Protocol,
    ip: IpAddr,
    port: u16,
    inode: String,
}

pub fn check(candidate: &Candidate<'_>) -> Vec<Finding> {
    let distro = candidate.distro;
    if candidate.started {
        return vec![Finding::pass(
            Check::Ports,
            format!("{distro} has been started here, and holds its own"),
        )];
    }
    let sockets = sockets(candidate.root);
    let mut findings = Vec::new();
    let mut told = Vec::new();
    for listener in candidate.setup.traffic.heard_by(candidate.role) {
        let Listener { port, service, .. } = listener;
        let vital = match service {
            Service::Extra | Service::Optional => continue,
            Service::Vxlan | Service::Wireguard | Service::Addon => false,
            _ => true,
        };
        let taken = sockets.iter().find(|socket| is_in_the_way(socket, listener, candidate));
        let Some(socket) = taken.filter(|socket| !told.contains(&&socket.inode)) else { continue };
        told.push(&socket.inode);
        let (holder, fix) = holder(candidate.root, socket);
        let message = format!("port {port} ({}) is in use by {holder}", port.purpose);
        findings.push(Finding::warning(Check::Ports, message, fix).fatal_if(vital));
    }
    if findings.is_empty() {
        findings
            .push(Finding::pass(Check::Ports, format!("those of a {distro} {} are free", candidate.role)));
    }
    findings
}

fn is_in_the_way(socket: &Socket, listener: &Listener, candidate: &Candidate<'_>) -> bool {
    let on_loopback = socket.ip == Ipv4Addr::LOCALHOST;
    let on_node = candidate.address.as_ref().is_some_and(|address| address.ip == socket.ip);
    let shares_address = match listener.bind {
        _ if socket.ip.is_unspecified() => true,
        Bind::All => true,
        Bind::Loopback => on_loopback,
        Bind::Node => on_node,
        Bind::LoopbackAndNode => on_loopback || on_node,
        Bind::Chosen => false,
    };
    shares_address && socket.protocol == listener.port.protocol && Some(socket.port) == listener.port.port
}

fn sockets(root: &Root) -> Vec<Socket> {
    let mut sockets = Vec::new();
    for (protocol, waiting) in WAITING_STATES {
        let table = root.text(format!("/proc/net/{protocol}")) + &root.text(format!("/proc/net/{protocol}6"));
        sockets.extend(table.lines().filter_map(|row| {
            let columns: Vec<&str> = row.split_whitespace().collect();
            let (ip, port) = columns.get(1).filter(|_| columns.get(3) == Some(&waiting))?.split_once(':')?;
            let (port, inode) = (u16::from_str_radix(port, 16).ok()?, (*columns.get(9)?).to_owned());
            Some(Socket { protocol, ip: parse_ip(ip)?, port, inode })
        }));
    }
    sockets
}

/// The kernel prints each four bytes as a number in the machine's own byte order.
fn parse_ip(hex: &str) -> Option<IpAddr> {
    let mut bytes = Vec::new();
    for start in (0..hex.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(hex.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    }
    match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(four) => Some(four.into()),
        Err(_) => Some(Ipv6Addr::from(<[u8; 16]>::try_from(&bytes[..]).ok()?).to_canonical()),
    }
}

/// Who holds the socket, and how to free it. A command line is not shown, since it may hold a secret.
fn holder(root: &Root, socket: &Socket) -> (String, String) {
    let link = format!("socket:[{}]", socket.inode);
    let holds = |process: &&Process| {
        let files = fs::list(&root.at(format!("/proc/{}/fd", process.id))).unwrap_or_default();
        files.iter().any(|file| file.read_link().is_ok_and(|target| target.as_os_str() == link.as_str()))
    };
    let processes = Process::all(root).unwrap_or_default();
    // systemd holds a copy of the sockets that it hands to services.
    let Some(Process { id, .. }) =
        processes.iter().filter(holds).min_by_key(|process| (process.id == 1, process.id))
    else {
        let fix = format!("find it with `ss -tulpn sport = :{}`, and stop it or move it", socket.port);
        return ("the kernel or a program out of sight".to_owned(), fix);
    };
    let name = printable(root.text(format!("/proc/{id}/comm")).trim(), 32);
    let groups = root.text(format!("/proc/{id}/cgroup"));
    let unit = groups.lines().find_map(|line| {
        line.split_once("/system.slice/")?.1.split('/').find(|part| part.ends_with(".service"))
    });
    let how = unit.map(|unit| format!(" (`systemctl disable --now {unit}`)")).unwrap_or_default();
    (format!("{name} (pid {id})"), format!("stop {name}{how}, or move it to another port"))
}
