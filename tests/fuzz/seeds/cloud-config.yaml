#cloud-config
hostname: one
packages: [curl, [jq, "1.7"]]
groups: [{staff: [ops]}]
users:
  - default
  - {name: ops, groups: "adm, staff", sudo: "ALL=(ALL) NOPASSWD:ALL", shell: /bin/sh, lock_passwd: true}
fs_setup: [{device: /dev/sdb, filesystem: ext4, label: data}]
mounts: [[/dev/sdb, /data, ext4, "defaults,noatime", "0", "2"]]
write_files:
  - {path: /etc/a, content: YQo=, encoding: b64, permissions: "0600", owner: "ops:staff"}
  - {path: /etc/b, content: !!binary YQo=}
  - path: /etc/rancher/k3s/config.yaml
    content: |
      node-label: [a=b]
bootcmd: [date]
runcmd:
  - [sh, -c, "echo 'a b'"]
  - curl -sfL https://get.k3s.io | INSTALL_K3S_VERSION=v1.34.3+k3s1 sh -s - server --disable traefik
