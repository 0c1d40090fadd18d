use crate::support::*;

const PROXY: &str = "proxy: {https: 'http://p.test:3128', noProxy: [.example.com]}\n";

fn variables(text: &str, pool: &str) -> Vec<String> {
    let proxy = resolve(text, pool, &[]).unwrap().setup.settings.proxy;
    let variables = proxy.map(|proxy| proxy.environment(&["n1".to_owned()])).unwrap_or_default();
    variables.into_iter().map(|(name, value)| format!("{name}={value}")).collect()
}

#[test]
fn traffic_inside_the_cluster_is_excluded_by_itself() {
    let rest = "endpoint: k8s.lan:443\nnodeIP: {cidr: 10.0.1.1/16}\n";
    let own = "NO_PROXY=.example.com,localhost,127.0.0.1,::1,127.0.0.0/8,169.254.0.0/16,.svc";
    let k0s = format!(
        "{K0S}{PROXY}{rest}config: {{network: {{podCIDR: 10.9.0.0/16, clusterDomain: a.b}}}}\n{POOLS}"
    );
    assert_eq!(
        variables(&k0s, "workers")[1],
        format!("{own},10.9.0.0/16,10.96.0.0/12,.a.b,k8s.lan,10.0.0.0/16,n1")
    );
    let k3s = format!("{K3S}{PROXY}config: {{cluster-cidr: 10.9.0.0/16}}\n{POOLS}");
    assert_eq!(
        variables(&k3s, "workers")[1],
        format!("{own},10.9.0.0/16,10.43.0.0/16,fd00:43::/112,.cluster.local,n1")
    );
}

#[test]
fn a_pool_can_do_without_the_proxy_or_keep_it_to_images() {
    let text = format!(
        "{K0S}{PROXY}{POOLS}  open: {{role: worker, proxy: {{}}}}\n  \
         pulls: {{role: worker, proxy: {{https: 'http://q.test:1', imagesOnly: true}}}}"
    );
    assert_eq!(variables(&text, "open"), [""; 0]);
    let pulls = variables(&text, "pulls");
    assert_eq!((pulls.len(), &*pulls[0]), (2, "CONTAINERD_HTTPS_PROXY=http://q.test:1"));
    assert!(pulls[1].starts_with("CONTAINERD_NO_PROXY=localhost,"));
}

#[test]
fn mistakes_in_a_proxy_or_an_archive_are_named() {
    for (line, expected) in [
        ("proxy: {https: 'p.test:3128'}", "it starts with http:// even where it carries HTTPS"),
        (
            "proxy: {https: 'http://p:1', noProxy: ['a, b']}",
            "`a, b` is not one name, domain, address or range",
        ),
        (
            "images: ['https://a.test/all.tar']",
            "a URL needs `sha256` beside it, so that nothing unverified is run",
        ),
        ("images: [all.tar.zst]", "k0s imports only plain tar archives; decompress this one"),
    ] {
        let found = problems(format!("{K0S}{POOLS}{line}"));
        assert!(found.len() == 1 && found[0].ends_with(expected), "{found:?}");
    }
}
