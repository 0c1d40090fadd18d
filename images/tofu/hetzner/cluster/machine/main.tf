# One server, with its volume and floating address.

terraform {
  required_providers {
    hcloud = { source = "hetznercloud/hcloud", version = ">= 1.68" }
  }
}

variable "name" {
  type = string
}

variable "pool" {
  type = any
}

variable "location" {
  type = string
}

variable "primary_ip" {
  type = object({ id = number, address = string })
}

variable "subnet" {
  type = object({ id = string })
}

variable "placement_group_id" {
  type = number
}

variable "firewall_ids" {
  type = list(number)
}

variable "balancer" {
  type = object({ id = number })
}

variable "labels" {
  type = map(string)
}

locals {
  volume_id = one(hcloud_volume.data[*].id)
  vars = merge(
    { for volume in hcloud_volume.data : "volume" => volume.id },
    { for ip in hcloud_floating_ip.this : "floating_ip" => ip.ip_address },
  )
}

resource "hcloud_volume" "data" {
  count             = var.pool.volume == null ? 0 : 1
  name              = var.name
  size              = var.pool.volume.size
  location          = var.location
  delete_protection = var.pool.delete_protection
  labels            = var.labels
}

resource "hcloud_floating_ip" "this" {
  count             = var.pool.address == "floating" ? 1 : 0
  name              = var.name
  type              = "ipv4"
  home_location     = var.location
  delete_protection = var.pool.delete_protection
  labels            = var.labels
}

resource "hcloud_server" "this" {
  name               = var.name
  server_type        = var.pool.type
  image              = var.pool.image
  location           = var.location
  ssh_keys           = var.pool.ssh_key[*]
  firewall_ids       = var.primary_ip == null ? null : var.firewall_ids
  placement_group_id = var.placement_group_id
  delete_protection  = var.pool.delete_protection
  rebuild_protection = var.pool.delete_protection
  user_data          = sensitive(data.external.user_data.result.userData)
  labels             = var.labels

  public_net {
    ipv4_enabled = var.primary_ip != null
    ipv4         = var.primary_ip == null ? null : var.primary_ip.id
    ipv6_enabled = var.primary_ip != null
  }

  # Attached here and not later, so that the interface is there at the first boot.
  dynamic "network" {
    for_each = var.subnet[*]
    content {
      subnet_id = network.value.id
      alias_ips = []
    }
  }

  lifecycle {
    ignore_changes       = [user_data, image, ssh_keys]
    replace_triggered_by = [terraform_data.identity]
  }
}

resource "hcloud_volume_attachment" "data" {
  count     = length(hcloud_volume.data)
  volume_id = local.volume_id
  server_id = hcloud_server.this.id
  automount = false
}

resource "hcloud_floating_ip_assignment" "this" {
  count          = length(hcloud_floating_ip.this)
  floating_ip_id = hcloud_floating_ip.this[0].id
  server_id      = hcloud_server.this.id
}

resource "hcloud_load_balancer_target" "api" {
  count            = var.balancer == null ? 0 : 1
  type             = "server"
  load_balancer_id = var.balancer.id
  server_id        = hcloud_server.this.id
  use_private_ip   = var.subnet != null
}

output "facts" {
  value = {
    id              = hcloud_server.this.id
    name            = var.name
    pool            = var.seat.user_data.pool
    public_address  = var.primary_ip == null ? null : var.primary_ip.address
    private_address = one(hcloud_server.this.network[*].ip)
    volume_id       = local.volume_id
    floating_ip     = one(hcloud_floating_ip.this[*].ip_address)
  }
  # Whatever waits for the machine waits for all of it.
  depends_on = [terraform_data.seat]
}
