locals {
  subnet_cidr    = data.openstack_networking_subnet_v2.this.cidr
  balanced_ports = { for name, port in module.cluster.front_ports : name => port if module.cluster.balanced }

  balancer_address = one(var.floating_ip_pool == null ? openstack_lb_loadbalancer_v2.api[*].vip_address : openstack_networking_floatingip_v2.api[*].address)

  # Octavia's balancers are in no group of ours. They call from the subnet, and filter by range.
  rules = {
    for key, rule in module.cluster.rules :
    key => merge(rule, { for field, value in { from_group = null, cidr = local.subnet_cidr } : field => value if rule.from_group == "api" })
    if rule.group != "api"
  }
  balancer_sources = {
    for name, port in local.balanced_ports : name => distinct([
      for rule in values(module.cluster.rules) : rule.from_group == null ? rule.cidr : local.subnet_cidr
      if rule.group == "api" && rule.first == port
    ])
  }
}

data "openstack_networking_network_v2" "this" {
  name       = var.network.name
  network_id = var.network.id
}

data "openstack_networking_subnet_v2" "this" {
  network_id = data.openstack_networking_network_v2.this.id
  subnet_id  = var.network.subnet_id
  ip_version = 4
}

resource "openstack_networking_secgroup_v2" "this" {
  for_each    = setsubtract(module.cluster.groups, ["api"])
  name        = "${local.prefix}-${each.key}"
  description = "${each.key} of the cluster ${local.name}"
}

resource "openstack_networking_secgroup_rule_v2" "this" {
  for_each          = local.rules
  security_group_id = openstack_networking_secgroup_v2.this[each.value.group].id
  description       = each.value.purpose
  direction         = "ingress"
  ethertype         = each.value.from_group != null ? "IPv4" : strcontains(each.value.cidr, ":") ? "IPv6" : "IPv4"
  protocol          = lookup({ ipip = "4", all = null }, each.value.protocol, each.value.protocol)
  port_range_min    = each.value.first
  port_range_max    = each.value.last
  remote_ip_prefix  = each.value.cidr
  remote_group_id   = each.value.from_group == null ? null : openstack_networking_secgroup_v2.this[each.value.from_group].id
}

resource "openstack_lb_loadbalancer_v2" "api" {
  count         = module.cluster.balanced ? 1 : 0
  name          = "${local.name}-api"
  vip_subnet_id = data.openstack_networking_subnet_v2.this.id
}

resource "openstack_networking_floatingip_v2" "api" {
  count       = module.cluster.balanced && var.floating_ip_pool != null ? 1 : 0
  pool        = var.floating_ip_pool
  description = "${local.name}-api"
}

resource "openstack_networking_floatingip_associate_v2" "api" {
  count       = length(openstack_networking_floatingip_v2.api)
  floating_ip = openstack_networking_floatingip_v2.api[0].address
  port_id     = openstack_lb_loadbalancer_v2.api[0].vip_port_id
}

resource "openstack_lb_listener_v2" "api" {
  for_each        = local.balanced_ports
  name            = "${local.name}-${each.key}"
  loadbalancer_id = openstack_lb_loadbalancer_v2.api[0].id
  protocol        = "TCP"
  protocol_port   = each.value
  # A listener takes only ranges of its own address's family.
  allowed_cidrs = [for cidr in local.balancer_sources[each.key] : cidr if !strcontains(cidr, ":")]

  # Octavia's 50 s would cut watches and `kubectl exec` short.
  timeout_client_data = 3600000
  timeout_member_data = 3600000
}

resource "openstack_lb_pool_v2" "api" {
  for_each    = local.balanced_ports
  name        = "${local.name}-${each.key}"
  listener_id = openstack_lb_listener_v2.api[each.key].id
  protocol    = "TCP"
  lb_method   = "ROUND_ROBIN"
}

resource "openstack_lb_monitor_v2" "api" {
  for_each    = local.balanced_ports
  pool_id     = openstack_lb_pool_v2.api[each.key].id
  type        = "TCP"
  delay       = 5
  timeout     = 3
  max_retries = 2
}

output "security_group_ids" {
  description = "The groups that were made, by name, for rules of your own."
  value       = { for name, group in openstack_networking_secgroup_v2.this : name => group.id }
}
