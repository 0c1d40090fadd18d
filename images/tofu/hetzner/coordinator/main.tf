# A coordinator on Hetzner Cloud. The machine can be replaced at any time: its address and its data outlive it.

terraform {
  required_version = ">= 1.6"
  required_providers {
    hcloud = { source = "hetznercloud/hcloud", version = ">= 1.60" }
  }
}

resource "hcloud_volume" "data" {
  name              = var.name
  location          = var.location
  size              = var.volume_size
  delete_protection = var.delete_protection
  labels            = var.labels

  lifecycle {
    # Another location would mean an empty volume, and so a coordinator that no node knows.
    ignore_changes = [location]
  }
}

resource "hcloud_primary_ip" "this" {
  name              = var.name
  type              = "ipv4"
  location          = hcloud_volume.data.location
  auto_delete       = false
  delete_protection = var.delete_protection
  labels            = var.labels
}

resource "hcloud_firewall" "this" {
  name   = var.name
  labels = var.labels

  dynamic "rule" {
    for_each = { for port, cidrs in { (module.machine.port) = var.allowed_cidrs, 22 = var.ssh_cidrs } : port => cidrs if length(cidrs) > 0 }

    content {
      direction  = "in"
      protocol   = "tcp"
      port       = rule.key
      source_ips = rule.value
    }
  }
}

resource "hcloud_server" "this" {
  name                     = var.name
  server_type              = var.server_type
  image                    = var.image
  location                 = hcloud_volume.data.location
  ssh_keys                 = var.ssh_keys
  firewall_ids             = [hcloud_firewall.this.id]
  user_data                = module.machine.user_data
  shutdown_before_deletion = true
  labels                   = var.labels

  public_net {
    ipv4 = hcloud_primary_ip.this.id
  }
}

resource "hcloud_volume_attachment" "data" {
  volume_id = hcloud_volume.data.id
  server_id = hcloud_server.this.id
  automount = false
}

module "machine" {
  source      = "../../coordinator"
  address     = hcloud_primary_ip.this.ip_address
  devices     = [hcloud_volume.data.linux_device]
  admin_token = var.admin_token
  binary      = var.binary
  agents      = var.agents
  dns_name    = var.dns_name
  environment = var.environment
}

module "wait" {
  source  = "../../coordinator/wait"
  url     = module.machine.url
  machine = [hcloud_server.this.id, hcloud_volume_attachment.data.id]
  seconds = var.wait_seconds
}

module "guard" {
  source    = "../../coordinator/guard"
  protected = var.delete_protection
  parts     = [hcloud_volume_attachment.data]
}
