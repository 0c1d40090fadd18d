terraform {
  required_providers {
    openstack = { source = "terraform-provider-openstack/openstack", version = ">= 3.0" }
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
  platform        = "openstack"
  rules_by_role   = length(var.security_group_ids) == 0
  cidrs           = { peers = var.peer_cidrs, clients = var.client_cidrs, node_ports = var.node_port_cidrs, pods = var.pod_cidrs }
  places          = { for name, pool in var.pools : name => coalesce(pool.locations, [local.any_zone]) }
  parts = [
    module.machine, openstack_networking_secgroup_rule_v2.this, openstack_networking_floatingip_associate_v2.this,
    openstack_networking_floatingip_associate_v2.api, openstack_lb_monitor_v2.api,
  ]

  public_addresses = local.floating_addresses
}

locals {
  name   = module.cluster.name
  prefix = var.join == null ? local.name : "${local.name}-${var.join.prefix}"

  any_zone = "any zone"

  floating_addresses = { for name, ip in openstack_networking_floatingip_v2.this : name => ip.address }
  fixed_addresses    = { for name, port in openstack_networking_port_v2.this : name => try(port.all_fixed_ips[0], null) }

  api_address = module.cluster.balanced ? local.balancer_address : one([
    for name, address in merge(local.fixed_addresses, local.floating_addresses) : address if name == module.cluster.api_holder
  ])
}

data "openstack_images_image_v2" "named" {
  for_each    = { for name, pool in var.pools : name => pool.image if !can(regex("^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$", pool.image)) }
  name        = each.value
  most_recent = true
}

# Ports and their addresses come first, and outlast a machine that is replaced.
resource "openstack_networking_port_v2" "this" {
  for_each   = module.cluster.machines
  name       = "${local.name}-${each.key}"
  network_id = data.openstack_networking_network_v2.this.id
  security_group_ids = concat(
    var.security_group_ids,
    [for group in module.cluster.groups_of_pool[each.value.pool] : openstack_networking_secgroup_v2.this[group].id],
  )

  fixed_ip {
    subnet_id = data.openstack_networking_subnet_v2.this.id
  }

  dynamic "allowed_address_pairs" {
    for_each = module.cluster.pod_cidrs
    content {
      ip_address = allowed_address_pairs.value
    }
  }
}

resource "openstack_networking_floatingip_v2" "this" {
  for_each    = { for name, machine in module.cluster.machines : name => machine if var.pools[machine.pool].address != "none" }
  pool        = var.floating_ip_pool
  description = "${local.name}-${each.key}"
}

resource "openstack_networking_floatingip_associate_v2" "this" {
  for_each    = openstack_networking_floatingip_v2.this
  floating_ip = each.value.address
  port_id     = openstack_networking_port_v2.this[each.key].id
}

module "machine" {
  source   = "./machine"
  for_each = module.cluster.machines

  node     = each.key
  name     = "${local.name}-${each.key}"
  seat     = module.cluster.seats[each.value.pool]
  pool     = var.pools[each.value.pool]
  metadata = merge(var.metadata, { cluster = local.name, pool = each.value.pool })

  image_id = contains(keys(data.openstack_images_image_v2.named), each.value.pool) ? data.openstack_images_image_v2.named[each.value.pool].id : var.pools[each.value.pool].image
  zone     = module.cluster.places[each.key] == local.any_zone ? null : module.cluster.places[each.key]

  port = {
    id        = openstack_networking_port_v2.this[each.key].id
    subnet_id = data.openstack_networking_subnet_v2.this.id
    address   = local.fixed_addresses[each.key]
    # Through the association, so that it stays until the node has been drained.
    floating_ip = one([for name, it in openstack_networking_floatingip_associate_v2.this : it.floating_ip if name == each.key])
  }

  balancer_pools = {
    for name, pool in openstack_lb_pool_v2.api : name => { id = pool.id, port = module.cluster.front_ports[name] }
    if each.value.controller
  }
}
