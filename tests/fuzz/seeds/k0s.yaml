apiVersion: muster/v1
kind: Cluster
name: seed
distro: k0s
version: stable
founding: alone
config:
  api: {port: 6444, sans: [k8s.example.com]}
  network: {provider: calico, podCIDR: 10.244.0.0/16, dualStack: {enabled: false}}
  storage: {type: kine, kine: {dataSource: "postgres://me:secret@db.example.com:5432/k0s?sslmode=require"}}
images: [{source: "https://example.com/a.tar", sha256: abababababababababababababababababababababababababababababababab}]
charts: [{name: net, chart: "oci://example.com/net", version: 1.0.0, bootstrap: true, values: {a: [1.50, ~]}}]
pools:
  control: {role: controller, count: 3, flags: [--disable-components=metrics-server]}
  one: &worker
    role: worker
    count: 2
    nodeIP: {cidr: 10.0.0.0/16}
    externalIP: auto
    flags: ["--kubelet-extra-args=--max-pods=50"]
  two:
    <<: *worker
    labels: {zone: "{{ facts.zone }}"}
