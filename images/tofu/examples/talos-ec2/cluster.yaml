# main.tf fills in `endpoint`.
apiVersion: muster/v1
kind: Cluster
name: talos
distro: talos
pools:
  node:
    role: single
    machineConfig: controlplane.yaml
