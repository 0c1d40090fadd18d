locals {
  makes_network = var.private_network && var.network == null
  network_cidr  = var.network == null ? var.network_cidr : var.network.cidr
  subnet_id     = var.network == null ? one(hcloud_network_subnet.this[*].id) : "${var.network.id}-${var.network.cidr}"

  # A private target can be added only once the balancer is in the network.
  balancer_id = var.private_network ? one(hcloud_load_balancer_network.api[*].load_balancer_id) : one(hcloud_load_balancer.api[*].id)

  # A firewall knows no groups, and sees only the public interface.
  addresses_of_group = merge(
    {
      for group in module.cluster.groups : group => [
        for name, ip in hcloud_primary_ip.this : "${ip.ip_address}/32"
        if contains(module.cluster.groups_of_pool[local.machines[name].pool], group)
      ]
    },
    { api = [for balancer in hcloud_load_balancer.api : "${balancer.ipv4}/32" if !var.private_network] },
  )

  # One rule for each port, with all of its sources. Firewalls can admit neither IP-in-IP nor VRRP.
  rules_of_group = {
    for group in setsubtract(module.cluster.groups, ["api"]) : group => {
      for rule in values(module.cluster.rules) : "${rule.protocol} ${rule.first} ${rule.last}" => rule...
      if rule.group == group && contains(["tcp", "udp"], rule.protocol)
    }
  }
}

data "hcloud_location" "this" {
  count = local.makes_network ? 1 : 0
  name  = var.location
}

resource "hcloud_network" "this" {
  count    = local.makes_network ? 1 : 0
  name     = local.prefix
  ip_range = var.network_cidr
  labels   = local.labels
}

resource "hcloud_network_subnet" "this" {
  count        = local.makes_network ? 1 : 0
  network_id   = hcloud_network.this[0].id
  type         = "cloud"
  network_zone = data.hcloud_location.this[0].network_zone
  ip_range     = var.network_cidr
}

resource "hcloud_firewall" "this" {
  for_each = setsubtract(module.cluster.groups, ["api"])
  name     = "${local.prefix}-${each.key}"
  labels   = local.labels

  dynamic "rule" {
    for_each = [
      for rule in [
        for same in values(local.rules_of_group[each.key]) : merge(same[0], {
          sources = flatten([for rule in same : rule.from_group == null ? [rule.cidr] : local.addresses_of_group[rule.from_group]])
        })
      ] : rule if length(rule.sources) > 0
    ]
    content {
      direction   = "in"
      description = rule.value.purpose
      protocol    = rule.value.protocol
      port        = join("-", distinct([rule.value.first, rule.value.last]))
      source_ips  = rule.value.sources
    }
  }
}

resource "hcloud_load_balancer" "api" {
  count              = module.cluster.balanced ? 1 : 0
  name               = "${local.name}-api"
  load_balancer_type = var.api.load_balancer_type
  location           = var.location
  labels             = local.labels
}

resource "hcloud_load_balancer_network" "api" {
  count            = module.cluster.balanced && var.private_network ? 1 : 0
  load_balancer_id = hcloud_load_balancer.api[0].id
  subnet_id        = local.subnet_id
}

resource "hcloud_load_balancer_service" "api" {
  for_each         = { for name, port in module.cluster.front_ports : name => port if module.cluster.balanced }
  load_balancer_id = hcloud_load_balancer.api[0].id
  protocol         = "tcp"
  listen_port      = each.value
  destination_port = each.value
}

output "network_id" {
  description = "The private network's id."
  value       = var.network == null ? one(hcloud_network.this[*].id) : var.network.id
}
