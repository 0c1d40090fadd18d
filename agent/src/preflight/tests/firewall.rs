use super::*;

/// The finding for a k3s worker, which takes in 10250/tcp and 8472/udp.
async fn finding(program: &str, printed: &str) -> Finding {
    let service = "<service><port protocol=\"tcp\" port=\"10250\"/></service>";
    let case = Case::new(K3s, Worker).with(&[
        ("/printed", printed),
        ("/run/firewalld/.keep", ""),
        ("/usr/lib/firewalld/services/kubelet.xml", service),
        ("/etc/firewalld/services/node.xml", "<service><include service=\"kubelet\"/></service>"),
    ]);
    case.machine.program(program, "cat $ROOT/printed");
    crate::preflight::firewall::check(&case.candidate()).await
}

async fn closed(program: &str, printed: &str) -> String {
    let message = finding(program, printed).await.message;
    ["10250", "8472"].into_iter().filter(|port| message.contains(port)).collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn iptables_rules_are_followed() {
    let saved = |policy: &str, rules: &str| {
        format!("*nat\n:INPUT ACCEPT [0:0]\nCOMMIT\n*filter\n:INPUT {policy} [0:0]\n{rules}\nCOMMIT\n")
    };
    let usual = "-A INPUT -i lo -j ACCEPT\n-A INPUT -m state --state RELATED,ESTABLISHED -j ACCEPT\n-A INPUT -p icmp -j ACCEPT";
    for (policy, rules, expected) in [
        ("ACCEPT", "", ""),
        ("DROP", usual, "10250 8472"),
        ("ACCEPT", "-A INPUT -j REJECT --reject-with icmp-host-prohibited", "10250 8472"),
        (
            "ACCEPT",
            "-A INPUT -p tcp -m tcp --dport 10250 -m comment --comment \"-j ACCEPT\" -j DROP",
            "10250",
        ),
        ("DROP", "-A INPUT -j own\n-A own -p tcp -m multiport --dports 22,10000:11000 -j ACCEPT", "8472"),
        ("DROP", "-A INPUT -s 10.0.0.0/8 -j ACCEPT", ""),
        ("ACCEPT", "-A INPUT -s 192.0.2.0/24 -j bad\n-A bad -j DROP\n-A INPUT ! -i eth1 -j DROP", ""),
        ("ACCEPT", "-A INPUT -m conntrack --ctstate INVALID -j DROP\n-A FORWARD -j DROP", ""),
    ] {
        assert_eq!(closed("iptables-save", &saved(policy, rules)).await, expected, "{rules}");
    }
    let commands =
        "`iptables -I INPUT -p tcp -m multiport --dports 10250 -j ACCEPT && iptables -I INPUT -p udp";
    assert_finds(
        &finding("iptables-save", &saved("DROP", "")).await,
        Warning,
        &[commands, "-s 10.42.0.0/16"],
    );
    let ufw = "-A INPUT -j ufw-user-input\n-A ufw-user-input -p udp -m udp --dport 8472 -j ACCEPT";
    let commands = "`ufw allow 10250/tcp && ufw allow from 10.42.0.0/16 && ufw allow from 10.43.0.0/16`";
    assert_finds(&finding("iptables-save", &saved("DROP", ufw)).await, Warning, &[commands]);
}

#[tokio::test]
async fn nftables_rules_are_followed() {
    let ruleset = |family: &str, policy: &str, rules: &str| {
        format!(
            "table {family} filter {{\n\tchain input {{\n\t\ttype filter hook input priority filter; policy {policy};\n\t\t{rules}\n\t}}\n\n\
             \tchain forward {{\n\t\ttype filter hook forward priority filter; policy drop;\n\t}}\n\n\
             \tchain own {{\n\t\tudp dport 8472 counter packets 0 bytes 0 accept\n\t}}\n}}\n"
        )
    };
    let usual = "iif \"lo\" accept\nct state { established, related } accept\nicmp type echo-request accept\n\
        ct state vmap { invalid : drop, established : accept }\ntcp dport 22 accept comment \"ssh\"";
    for (family, policy, rules, expected) in [
        ("inet", "accept", "", ""),
        ("inet", "drop", usual, "10250 8472"),
        ("ip6", "drop", "", ""),
        ("ip", "accept", "tcp dport { 22, 10250 } reject with icmp admin-prohibited", "10250"),
        ("inet", "drop", "jump own", "10250"),
        ("inet", "drop", "tcp dport @open accept", "8472"),
        ("inet", "drop", "ip saddr 10.0.0.0/8 accept", ""),
        ("inet", "drop", "iifname vmap { \"eth1\" : jump own }", ""),
        ("inet", "accept", "ip saddr @banned drop\ntcp dport != 22 ip saddr 192.0.2.1 drop", ""),
    ] {
        assert_eq!(closed("nft", &ruleset(family, policy, rules)).await, expected, "{rules}");
    }
    let command = "nft insert rule inet filter input tcp dport '{ 10250 }' accept";
    assert_finds(&finding("nft", &ruleset("inet", "drop", "")).await, Warning, &[command]);
}

#[tokio::test]
async fn the_firewalld_zones_that_face_other_nodes_decide() {
    let zones = |own: &str, sources: &str| {
        format!(
            "docker (active)\n  target: ACCEPT\n  interfaces: docker0\n  sources: \n\n\
             internal (active)\n  target: default\n  interfaces: eth1\n  sources: \n{own}\n\n\
             public (default)\n  target: default\n  interfaces: \n  ports: 10250/tcp\n\n\
             trusted\n  target: ACCEPT\n  interfaces: \n  sources: {sources}\n"
        )
    };
    let rich = "  rich rules: \n\trule family=\"ipv4\" source address=\"10.0.0.0/8\" port port=\"8472\" protocol=\"udp\" accept";
    for (own, sources, expected) in [
        ("  services: ssh", "", "10250 8472"),
        ("  services: ssh node", "", "8472"),
        ("  ports: 8000-9000/udp 10250/udp", "", "10250"),
        (rich, "", "10250"),
        ("", "10.0.0.0/24", ""),
    ] {
        assert_eq!(closed("firewall-cmd", &zones(own, sources)).await, expected, "{own}");
    }
    let commands = "`firewall-cmd --permanent --zone=internal --add-port=10250/tcp --add-port=8472/udp && \
        firewall-cmd --permanent --zone=trusted --add-source=10.43.0.0/16 && firewall-cmd --reload`";
    assert_finds(&finding("firewall-cmd", &zones("", "10.42.0.0/16")).await, Warning, &[commands]);
}
