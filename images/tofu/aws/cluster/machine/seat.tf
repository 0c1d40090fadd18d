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
  for_each = merge(var.seat.identity, { volume = local.volume_id, public = tostring(var.pool.address != "none") })
  input    = each.value
}

# Goes first, so the node is drained while its machine is whole.
resource "terraform_data" "seat" {
  input            = merge(var.seat.removal, { name = var.node })
  triggers_replace = aws_instance.this.id
  depends_on       = [aws_volume_attachment.data, aws_eip_association.this, aws_lb_target_group_attachment.this, aws_vpc_security_group_ingress_rule.front]

  provisioner "local-exec" {
    when        = destroy
    interpreter = ["sh", "${path.module}/../../../glue.sh"]
    command     = "remove"
    environment = { MUSTER_REQUEST = jsonencode(self.input) }
  }
}
