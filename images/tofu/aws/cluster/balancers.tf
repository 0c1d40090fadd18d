locals {
  ingress_pools = var.ingress == null ? [] : var.ingress.pools
  ingress_ports = var.ingress == null ? {} : var.ingress.ports

  ingress_rules = {
    for rule in flatten([
      for port, node_port in local.ingress_ports : [
        [for cidr in var.ingress.allowed_cidrs : { group = "ingress", first = tonumber(port), from_group = null, cidr = cidr }],
        [for pool in local.ingress_pools : { group = "pool-${pool}", first = node_port, from_group = "ingress", cidr = null }],
      ]
    ]) :
    "${rule.group} tcp ${rule.first} ${coalesce(rule.cidr, rule.from_group)}" => merge(rule, { last = rule.first, protocol = "tcp", purpose = "ingress" })
  }

  target_groups_of_pool = {
    for name, pool in var.pools : name => merge(
      {
        for key, port in module.cluster.front_ports : key => module.api[0].target_groups[port]
        if module.cluster.balanced && contains(module.cluster.controller_pools, name)
      },
      { for port, _ in local.ingress_ports : port => module.ingress[0].target_groups[port] if contains(local.ingress_pools, name) },
    )
  }
}

module "api" {
  source = "./balancer"
  count  = module.cluster.balanced ? 1 : 0

  name              = "${local.prefix}-api"
  ports             = { for port in values(module.cluster.front_ports) : port => port }
  internal          = var.api.internal
  vpc_id            = local.vpc_id
  subnet_ids        = local.subnet_ids
  security_group_id = aws_security_group.this["api"].id
  tags              = local.tags
}

module "ingress" {
  source = "./balancer"
  count  = var.ingress == null ? 0 : 1

  name              = "${local.prefix}-ingress"
  ports             = var.ingress.ports
  internal          = false
  vpc_id            = local.vpc_id
  subnet_ids        = local.subnet_ids
  security_group_id = aws_security_group.this["ingress"].id
  tags              = local.tags
}

resource "aws_route53_record" "ingress" {
  count   = var.ingress == null ? 0 : var.ingress.dns == null ? 0 : 1
  zone_id = var.ingress.dns.zone_id
  name    = var.ingress.dns.name
  type    = "A"

  alias {
    name                   = module.ingress[0].dns_name
    zone_id                = module.ingress[0].zone_id
    evaluate_target_health = false
  }
}

output "ingress_address" {
  description = "The ingress load balancer's DNS name."
  value       = one(module.ingress[*].dns_name)
}
