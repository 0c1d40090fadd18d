terraform {
  required_providers {
    hcloud = { source = "hetznercloud/hcloud", version = ">= 1.68" }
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
  platform        = "hetzner"
  rules_by_role   = length(var.firewall_ids) == 0
  cidrs           = { peers = var.peer_cidrs, clients = var.client_cidrs, node_ports = var.node_port_cidrs, pods = [] }
  node_cidr       = var.private_network ? local.network_cidr : null
  places          = { for name, pool in var.pools : name => coalesce(pool.locations, [var.location]) }
  parts           = [module.machine, hcloud_load_balancer_service.api]

  public_addresses = { for name, ip in hcloud_primary_ip.this : name => ip.ip_address }
}

locals {
  name   = module.cluster.name
  prefix = var.join == null ? local.name : "${local.name}-${var.join.prefix}"
  labels = merge(var.labels, { cluster = local.name })

  machines = {
    for name, machine in module.cluster.machines : name => merge(machine, {
      public    = var.pools[machine.pool].address != "none"
      protected = var.pools[machine.pool].delete_protection
      # A placement group takes ten servers.
      placement = var.pools[machine.pool].spread ? "${machine.pool}-${floor(machine.index / 10) + 1}" : null
    })
  }

  api_address = module.cluster.balanced ? hcloud_load_balancer.api[0].ipv4 : one([
    for name, ip in hcloud_primary_ip.this : ip.ip_address if name == module.cluster.api_holder
  ])
}

# Made first, since the endpoint and the firewalls need them. They outlast a machine that is replaced.
resource "hcloud_primary_ip" "this" {
  for_each          = { for name, machine in local.machines : name => machine if machine.public }
  name              = "${local.name}-${each.key}"
  type              = "ipv4"
  location          = module.cluster.places[each.key]
  auto_delete       = false
  delete_protection = each.value.protected
  labels            = local.labels
}

resource "hcloud_placement_group" "this" {
  for_each = toset(compact(values(local.machines)[*].placement))
  name     = "${local.prefix}-${each.key}"
  type     = "spread"
  labels   = local.labels
}

module "machine" {
  source   = "./machine"
  for_each = local.machines

  node   = each.key
  name   = "${local.name}-${each.key}"
  seat   = module.cluster.seats[each.value.pool]
  pool   = var.pools[each.value.pool]
  labels = merge(local.labels, { pool = each.value.pool })

  location           = module.cluster.places[each.key]
  primary_ip         = each.value.public ? { id = hcloud_primary_ip.this[each.key].id, address = hcloud_primary_ip.this[each.key].ip_address } : null
  subnet             = var.private_network ? { id = local.subnet_id } : null
  placement_group_id = each.value.placement == null ? null : hcloud_placement_group.this[each.value.placement].id
  firewall_ids       = concat(var.firewall_ids, [for group in module.cluster.groups_of_pool[each.value.pool] : hcloud_firewall.this[group].id])
  balancer           = module.cluster.balanced && each.value.controller ? { id = local.balancer_id } : null
}
