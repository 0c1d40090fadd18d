# A k0s cluster on an existing network. The provider reads OS_CLOUD, or what an openrc file sets.

terraform {
  required_providers {
    openstack = { source = "terraform-provider-openstack/openstack", version = "~> 3.0" }
  }
}

locals {
  machine = { type = "m1.medium", image = "Debian 13", boot_volume = { size = 40 } }
}

module "cluster" {
  source = "../../openstack/cluster"
  spec   = "${path.module}/cluster.yaml"

  network          = { name = "private" }
  floating_ip_pool = "public"
  pools = {
    control = merge(local.machine, { count = 1, address = "floating" })
    workers = merge(local.machine, { count = 2, volume = { size = 100 } })
  }
}

output "machines" {
  value = module.cluster.machines
}

output "kubeconfig" {
  value     = module.cluster.kubeconfig
  sensitive = true
}
