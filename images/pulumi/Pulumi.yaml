name: muster-cluster
description: A k3s cluster on AWS or Hetzner, made by muster
runtime: nodejs
