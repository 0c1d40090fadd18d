# These stand beside the machine, not in a module that the clouds share: only within one module does
# OpenTofu tell machines apart, and without that `destroy -target` on one would free every seat.

variable "node" {
  type = string
}

variable "seat" {
  description = "An entry of `seats` from ../../../cluster."
  type        = any
}

data "external" "user_data" {
  program = ["sh", "${path.module}/../../../glue.sh", "user-data"]
  query = {
    request = jsonencode(merge(var.seat.user_data, { name = var.node, vars = merge(var.seat.user_data.vars, local.vars) }))
  }
}

# What the machine is replaced for, though it ignores the user-data that would show it.
resource "terraform_data" "identity" {
  for_each = merge(var.seat.identity, { volume = local.volume_id, floating_ip = one(hcloud_floating_ip.this[*].id) })
  input    = each.value
}

# Goes first, so the node is drained while its machine is whole.
resource "terraform_data" "seat" {
  input            = merge(var.seat.removal, { name = var.node })
  triggers_replace = hcloud_server.this.id
  depends_on       = [hcloud_volume_attachment.data, hcloud_floating_ip_assignment.this, hcloud_load_balancer_target.api]

  provisioner "local-exec" {
    when        = destroy
    interpreter = ["sh", "${path.module}/../../../glue.sh"]
    command     = "remove"
    environment = { MUSTER_REQUEST = jsonencode(self.input) }
  }
}
