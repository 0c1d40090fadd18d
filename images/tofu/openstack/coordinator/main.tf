# A coordinator on OpenStack. The machine can be replaced at any time: its address and its data outlive it.

terraform {
  required_version = ">= 1.6"
  required_providers {
    openstack = { source = "terraform-provider-openstack/openstack", version = ">= 3.0" }
  }
}

locals {
  address = var.floating_ip_pool == null ? [for ip in openstack_networking_port_v2.this.all_fixed_ips : ip if !strcontains(ip, ":")][0] : openstack_networking_floatingip_v2.this[0].address
  rules = merge(
    { for cidr in var.allowed_cidrs : "muster ${cidr}" => { cidr = cidr, port = module.machine.port } },
    { for cidr in var.ssh_cidrs : "ssh ${cidr}" => { cidr = cidr, port = 22 } },
  )
  # The hypervisor decides the bus, and whether the id is cut short.
  devices = [
    for pair in setproduct(
      ["virtio-", "scsi-0QEMU_QEMU_HARDDISK_"],
      [substr(openstack_blockstorage_volume_v3.data.id, 0, 20), openstack_blockstorage_volume_v3.data.id],
    ) : "/dev/disk/by-id/${join("", pair)}"
  ]
}

resource "openstack_blockstorage_volume_v3" "data" {
  name                 = var.name
  size                 = var.volume_size
  enable_online_resize = true
}

resource "openstack_networking_secgroup_v2" "this" {
  name        = var.name
  description = "muster coordinator"
}

resource "openstack_networking_secgroup_rule_v2" "this" {
  for_each          = local.rules
  security_group_id = openstack_networking_secgroup_v2.this.id
  direction         = "ingress"
  ethertype         = strcontains(each.value.cidr, ":") ? "IPv6" : "IPv4"
  protocol          = "tcp"
  port_range_min    = each.value.port
  port_range_max    = each.value.port
  remote_ip_prefix  = each.value.cidr
}

resource "openstack_networking_port_v2" "this" {
  name               = var.name
  network_id         = var.network_id
  admin_state_up     = true
  security_group_ids = [openstack_networking_secgroup_v2.this.id]
}

resource "openstack_networking_floatingip_v2" "this" {
  count   = var.floating_ip_pool == null ? 0 : 1
  pool    = var.floating_ip_pool
  port_id = openstack_networking_port_v2.this.id
}

resource "openstack_compute_instance_v2" "this" {
  name                = var.name
  flavor_name         = var.flavor
  image_name          = var.image
  key_pair            = var.key_pair
  user_data           = module.machine.user_data
  stop_before_destroy = true

  network {
    port = openstack_networking_port_v2.this.id
  }
}

resource "openstack_compute_volume_attach_v2" "data" {
  instance_id = openstack_compute_instance_v2.this.id
  volume_id   = openstack_blockstorage_volume_v3.data.id
}

module "machine" {
  source      = "../../coordinator"
  address     = local.address
  devices     = local.devices
  admin_token = var.admin_token
  binary      = var.binary
  agents      = var.agents
  dns_name    = var.dns_name
  environment = var.environment
}

module "wait" {
  source  = "../../coordinator/wait"
  url     = module.machine.url
  machine = [openstack_compute_instance_v2.this.id, openstack_compute_volume_attach_v2.data.id]
  seconds = var.wait_seconds
}

module "guard" {
  source    = "../../coordinator/guard"
  protected = var.delete_protection
  parts     = [openstack_compute_volume_attach_v2.data, openstack_networking_secgroup_rule_v2.this]
}
