# One server, with its volumes.

terraform {
  required_providers {
    openstack = { source = "terraform-provider-openstack/openstack", version = ">= 3.0" }
  }
}

variable "name" {
  type = string
}

variable "pool" {
  type = any
}

variable "image_id" {
  type = string
}

variable "zone" {
  type = string
}

variable "port" {
  type = object({ id = string, subnet_id = string, address = string, floating_ip = string })
}

variable "balancer_pools" {
  type = map(object({ id = string, port = number }))
}

variable "metadata" {
  type = map(string)
}

locals {
  volume_id = one(openstack_blockstorage_volume_v3.data[*].id)
  vars      = { for volume in openstack_blockstorage_volume_v3.data : "volume" => volume.id }
}

resource "openstack_blockstorage_volume_v3" "data" {
  count                = var.pool.volume == null ? 0 : 1
  name                 = var.name
  size                 = var.pool.volume.size
  volume_type          = var.pool.volume.type
  availability_zone    = var.pool.volume.location
  metadata             = var.metadata
  enable_online_resize = true

  lifecycle {
    # Cinder adds keys of its own when it attaches a volume.
    ignore_changes = [metadata]
  }
}

resource "openstack_compute_instance_v2" "this" {
  name              = var.name
  flavor_name       = var.pool.type
  image_id          = var.pool.boot_volume == null ? var.image_id : null
  availability_zone = var.zone
  key_pair          = var.pool.ssh_key
  metadata          = var.metadata
  user_data         = sensitive(data.external.user_data.result.userData)

  network {
    port = var.port.id
  }

  dynamic "block_device" {
    for_each = var.pool.boot_volume[*]
    content {
      uuid                  = var.image_id
      source_type           = "image"
      destination_type      = "volume"
      volume_size           = block_device.value.size
      volume_type           = block_device.value.type
      boot_index            = 0
      delete_on_termination = true
    }
  }

  lifecycle {
    # Another image would rebuild the server in place, with a token that is spent.
    ignore_changes       = [user_data, image_id, block_device, key_pair]
    replace_triggered_by = [terraform_data.identity]
  }
}

resource "openstack_compute_volume_attach_v2" "data" {
  count       = length(openstack_blockstorage_volume_v3.data)
  instance_id = openstack_compute_instance_v2.this.id
  volume_id   = local.volume_id
}

resource "openstack_lb_member_v2" "api" {
  for_each      = var.balancer_pools
  name          = var.name
  pool_id       = each.value.id
  address       = var.port.address
  subnet_id     = var.port.subnet_id
  protocol_port = each.value.port
}

output "facts" {
  value = {
    id              = openstack_compute_instance_v2.this.id
    name            = var.name
    pool            = var.seat.user_data.pool
    public_address  = var.port.floating_ip
    private_address = var.port.address
    volume_id       = local.volume_id
  }
  # Whatever waits for the machine waits for all of it.
  depends_on = [terraform_data.seat]
}
