# A k3s cluster in the default VPC. The region and the keys are those of your AWS profile.

terraform {
  required_providers {
    aws = { source = "hashicorp/aws", version = "~> 6.0" }
  }
}

module "cluster" {
  source = "../../aws/cluster"
  spec   = "${path.module}/cluster.yaml"

  api = { load_balancer = true }
  pools = {
    control = { count = 3 }
    workers = { count = 2, type = "m7i.large", volume = { size = 100 } }
  }
}

output "machines" {
  value = module.cluster.machines
}

output "kubeconfig" {
  value     = module.cluster.kubeconfig
  sensitive = true
}
