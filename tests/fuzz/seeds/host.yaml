vars: {disk: sdb}
host:
  volumes: [{device: "/dev/{{ vars.disk }}", mount: /data, format: btrfs}]
  network: [{mac: "02:00:00:00:00:01", dhcp: true, addresses: ["{{ facts.publicIPv6 }}/64"]}]
  files:
    - path: /etc/a
      template: true
      content: |
        {{ "{{" }} {{ facts.hostname }}
    - {path: /etc/b, source: ./b}
