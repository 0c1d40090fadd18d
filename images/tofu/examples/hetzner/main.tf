# A k3s cluster on a private network in Falkenstein. The provider reads HCLOUD_TOKEN.

terraform {
  required_providers {
    hcloud = { source = "hetznercloud/hcloud", version = "~> 1.68" }
  }
}

module "cluster" {
  source = "../../hetzner/cluster"
  spec   = "${path.module}/cluster.yaml"

  pools = {
    control = { count = 1 }
    workers = { count = 2, type = "cx33", volume = { size = 50 } }
  }
}

output "machines" {
  value = module.cluster.machines
}

output "kubeconfig" {
  value     = module.cluster.kubeconfig
  sensitive = true
}
