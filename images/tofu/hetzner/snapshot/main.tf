# Makes a snapshot of an OS that Hetzner has no image of, by writing it to a server's disk from the
# rescue system. This is the one step that uses SSH.

terraform {
  required_providers {
    hcloud = { source = "hetznercloud/hcloud", version = ">= 1.68" }
  }
}

variable "name" {
  description = "Of the snapshot, and of the server that it is made on."
  type        = string
}

variable "os" {
  description = "flatcar, fcos or alpine."
  type        = string

  validation {
    condition     = contains(["flatcar", "fcos", "alpine"], var.os)
    error_message = "`os` is \"flatcar\", \"fcos\" or \"alpine\"."
  }
}

variable "os_version" {
  description = "By default the current stable release."
  type        = string
  default     = null

  validation {
    condition     = var.os_version == null || can(regex("^[0-9][0-9A-Za-z._-]*$", var.os_version))
    error_message = "`os_version` is a release's number, such as 4230.2.1."
  }
}

variable "type" {
  description = "Decides the architecture, and the smallest disk that the snapshot fits."
  type        = string
  default     = "cx23"
}

variable "location" {
  description = "Of the server. The snapshot serves in every location."
  type        = string
  default     = "fsn1"
}

variable "ssh_key" {
  description = "The name or id of a key in the project, whose private half is in your SSH agent."
  type        = string
}

variable "builder" {
  description = "Set it to false once the snapshot is made, which deletes the server."
  type        = bool
  default     = true
}

resource "hcloud_server" "builder" {
  count       = var.builder ? 1 : 0
  name        = var.name
  server_type = var.type
  location    = var.location
  image       = "debian-13"
  rescue      = "linux64"
  ssh_keys    = [var.ssh_key]

  connection {
    host = self.ipv4_address
  }

  provisioner "file" {
    source      = "${path.module}/../../../rescue"
    destination = "/root"
  }

  provisioner "file" {
    content     = "${var.os}\n${var.os_version == null ? "" : var.os_version}\n"
    destination = "/root/wanted"
  }

  # It stays in the rescue system: an OS that had booted would not read a later machine's user-data.
  provisioner "remote-exec" {
    script = "${path.module}/write.sh"
  }

  lifecycle {
    replace_triggered_by = [terraform_data.contents]
  }
}

resource "terraform_data" "contents" {
  input = [var.os, var.os_version, var.type]
}

# Stops a plan that would delete the snapshot with no server to make its successor on.
resource "terraform_data" "built" {
  input = var.builder ? terraform_data.contents.input : null

  lifecycle {
    ignore_changes       = [input]
    replace_triggered_by = [terraform_data.contents]

    postcondition {
      condition     = self.input != null
      error_message = "A new snapshot needs `builder = true`."
    }
  }
}

resource "hcloud_snapshot" "this" {
  server_id   = var.builder ? hcloud_server.builder[0].id : 0
  description = var.name
  labels      = { os = var.os }

  lifecycle {
    ignore_changes       = [server_id]
    replace_triggered_by = [terraform_data.contents]
  }
}

output "image" {
  description = "For a pool's `image`."
  value       = hcloud_snapshot.this.id
}

output "user_data_format" {
  description = "For a pool's `user_data_format`."
  value       = var.os == "alpine" ? "sh" : "ignition"
}
