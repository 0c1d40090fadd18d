apiVersion: muster/v1
kind: Cluster
name: talos
distro: talos
pools:
  control: {role: controller, count: 1, machineConfig: talos-control.yaml}
