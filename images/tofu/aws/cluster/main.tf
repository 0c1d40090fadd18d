terraform {
  required_providers {
    aws = { source = "hashicorp/aws", version = ">= 6.0" }
  }
}

module "cluster" {
  source = "../../cluster"

  spec            = var.spec
  join            = var.join
  pools           = var.pools
  api             = var.api
  wait            = var.wait
  timeout_minutes = var.timeout_minutes
  kubeconfig_days = var.kubeconfig_days
  api_address     = local.api_address
  machine_ids     = [for machine in module.machine : machine.facts.id]
  platform        = "aws"
  rules_by_role   = length(var.security_group_ids) == 0
  cidrs           = { peers = var.peer_cidrs, clients = var.client_cidrs, node_ports = var.node_port_cidrs, pods = var.pod_cidrs }
  places          = { for name, subnets in local.subnets_of_pool : name => [for it in subnets : "${it.zone} ${it.id}"] }
  parts = [
    module.machine, module.api, module.ingress, aws_route53_record.ingress, aws_autoscaling_group.pool, aws_ec2_tag.subnet,
    aws_vpc_security_group_ingress_rule.this, aws_vpc_security_group_egress_rule.this,
  ]
}

locals {
  name        = module.cluster.name
  prefix      = var.join == null ? local.name : "${local.name}-${var.join.prefix}"
  cluster_tag = "kubernetes.io/cluster/${local.name}"
  tags        = merge(var.tags, { (local.cluster_tag) = "owned" })
  api_address = module.cluster.balanced ? module.api[0].dns_name : one(aws_eip.api[*].public_ip)
}

data "aws_ec2_instance_type" "of_pool" {
  for_each      = var.pools
  instance_type = each.value.type
}

data "aws_ami" "of_pool" {
  for_each    = var.pools
  most_recent = true
  owners      = startswith(each.value.image, "ami-") ? null : [each.value.image_owner]

  # A machine that exists must not be stranded by the age of its image.
  include_deprecated = true

  filter {
    name   = startswith(each.value.image, "ami-") ? "image-id" : "name"
    values = [each.value.image]
  }

  filter {
    name   = "architecture"
    values = setintersection(data.aws_ec2_instance_type.of_pool[each.key].supported_architectures, ["x86_64", "arm64"])
  }
}

resource "aws_eip" "api" {
  count  = module.cluster.api_holder == null ? 0 : 1
  domain = "vpc"
  tags   = merge(local.tags, { Name = "${local.name}-api" })
}

module "machine" {
  source   = "./machine"
  for_each = module.cluster.machines

  node = each.key
  name = "${local.name}-${each.key}"
  seat = module.cluster.seats[each.value.pool]
  pool = var.pools[each.value.pool]
  tags = local.tags

  ami                = data.aws_ami.of_pool[each.value.pool].id
  subnet             = regex("(?P<zone>.+) (?P<id>.+)", module.cluster.places[each.key])
  security_group_ids = local.security_groups_of_pool[each.value.pool]
  routes_pods        = length(module.cluster.pod_cidrs) > 0
  api_ip             = each.key == module.cluster.api_holder ? { id = aws_eip.api[0].id, address = aws_eip.api[0].public_ip } : null
  target_groups      = local.target_groups_of_pool[each.value.pool]

  front = {
    ports    = module.cluster.member_front.ports
    group_id = try(aws_security_group.this[module.cluster.member_front.group].id, null)
  }
}
