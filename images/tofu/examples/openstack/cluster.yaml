# The module fills in `endpoint` and each pool's `count`.
apiVersion: muster/v1
kind: Cluster
name: demo
distro: k0s
version: v1.34.3+k0s.0
pools:
  control:
    role: controller+worker
  workers:
    role: worker
    host:
      volumes:
        - {match: {volumeId: "{{ vars.volume }}"}, mount: /srv/data, format: ext4}
