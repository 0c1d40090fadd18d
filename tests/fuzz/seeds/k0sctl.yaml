apiVersion: k0sctl.k0sproject.io/v1beta1
kind: Cluster
metadata: {name: "${NAME:-seed}"}
spec:
  hosts:
    - role: controller+worker
      noTaints: true
      ssh: {address: 192.0.2.1, user: root}
      privateInterface: eth1
      installFlags: [--debug, "--labels=a=${SET}", --kubelet-extra-args="--max-pods=50"]
      environment: {HTTPS_PROXY: "http://proxy.example.com:3128"}
      files:
        - {src: ./a.conf, dstDir: /etc/a, perm: 0600, user: root}
        - {name: b, data: text, dst: /etc/b}
      hooks: {apply: {before: [date], after: ["echo $$HOME"]}}
    - {role: worker, hostname: w1, privateAddress: 192.0.2.2, ssh: {address: w1.example.com}}
  k0s:
    version: 1.34.3+k0s.0
    config:
      spec:
        api: {externalAddress: k8s.example.com}
        extensions:
          helm:
            repositories: [{name: r, url: "https://charts.example.com"}]
            charts: [{name: c, chartname: r/c, version: 1.0.0, namespace: c, values: "a: 1"}]
