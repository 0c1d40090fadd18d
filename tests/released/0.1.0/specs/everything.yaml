# Nearly every field. Its node waits for an interface that it lacks, and so changes little.
apiVersion: muster/v1
kind: Cluster
name: everything
distro: k3s
version: v1.34.3+k3s1
endpoint: k8s.example.com:6443
cloudProvider: external
vars: {rack: r7}
config: {flannel-backend: host-gw, disable: [traefik], kubelet-arg: [max-pods=50]}
flags: [--debug]
labels: {rack: "{{ vars.rack }}", node-role.kubernetes.io/edge: "true"}
taints: ["edge=true:NoSchedule"]
proxy: {http: "http://me:secret@proxy.example.com:3128", noProxy: [.example.com], imagesOnly: true}
registries:
  registry.example.com: {mirrors: ["https://mirror.example.com"], insecure: true}
  mirror.example.com: {auth: {username: me, password: secret}}
manifests:
  - |
    apiVersion: v1
    kind: Secret
    metadata: {name: one, namespace: default}
    stringData: {key: value}
charts:
  - {name: app, repo: "https://charts.example.com", chart: app, version: 1.2.3, namespace: app, values: {replicas: 2}}
ports: {tcp: [80, 443], udp: [53]}
backup: {every: 6h, keep: 3}
rollout:
  maxUnavailable: 10%
  drain: true
  drainTimeout: 2m
  readyTimeout: 4m
  updateAgent: false
  backup: false
  window: {days: [sat], start: "02:00", length: 3h, timeZone: Europe/Oslo}
host:
  hostname: "{{ node.name }}"
  binDir: /opt/bin
  driftInterval: 10m
  timeouts: {device: 1m, interface: 1h, network: 1m, packageLock: 1m}
  preflight: {fixBootOptions: false, skip: [modules, firewall]}
  network:
    - interface: absent0
      addresses: [192.0.2.7/24, "2001:db8::7/64"]
      gateways: [192.0.2.1]
      routes: [{to: 198.51.100.0/24, via: 192.0.2.2, metric: 5}]
      dns: [192.0.2.53]
      search: [example.com]
      mtu: 1400
      metric: 200
      acceptRA: false
  packages: [curl, {name: iscsi, apt: open-iscsi, apk: open-iscsi, skipWithoutManager: true}]
  volumes:
    - {device: /dev/absent, mount: /data, format: ext4, label: data, options: [noatime]}
    - {match: {minSize: 10GiB, model: absent, rotational: false}, mount: /fast, format: xfs}
  groups: [staff, {name: app, gid: 990, system: true}]
  users:
    - name: ops
      uid: 1500
      groups: [staff]
      shell: /bin/sh
      home: /home/ops
      comment: Operations
      sudo: true
      passwordHash: $6$salt$xxxxxxxxxxxxxxxxxxxxxxxx
  files:
    - {path: /etc/app/key, content: secret, secret: true, owner: ops, group: staff, dirMode: "0700"}
    - {path: /etc/app/name, content: "{{ node.name }} of {{ cluster.name }}", template: true, mode: 0640}
    - {path: /etc/app/bytes, content: AAEC, encoding: base64}
    - {path: /var/lib/app, folder: true}
  links: [{path: /etc/app/link, target: /etc/app/name}]
  modules: [dummy]
  sysctl: {net.ipv4.ip_forward: 1}
  environment: {GOGC: "75"}
  units:
    - {name: app, enabled: true, content: "[Service]\nExecStart=/bin/true\n"}
    - {name: cron, optional: true, dropIns: {quiet: "[Service]\nNice=5\n"}}
  run: [echo once]
  hooks:
    apply: {after: [echo applied]}
    upgrade: {before: [sync]}
    backup: {before: [sync], after: [echo saved]}
    reset: {after: [echo reset]}
pools:
  all:
    role: controller+worker
    count: 3
    nodeIP: {interface: absent0}
    externalIP: 203.0.113.7
  edge:
    role: worker
    nodeName: "edge-{{ facts.hostname }}"
    removeAfterOffline: 30m
    enrollment: {approval: manual, sources: [198.51.100.0/24]}
  cloud:
    role: worker
    enrollment: {aws: {accounts: ["123456789012"], maxAge: 1h}}
nodes:
  spare: {disabled: true, vars: {rack: r9}}
