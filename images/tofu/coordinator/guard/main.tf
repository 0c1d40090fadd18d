# Stops a `destroy` before it has taken anything from a protected coordinator.

variable "protected" {
  type = bool
}

variable "parts" {
  description = "What is to go only after this."
  type        = any
}

resource "terraform_data" "guard" {
  input      = var.protected
  depends_on = [var.parts]

  provisioner "local-exec" {
    when        = destroy
    quiet       = true
    environment = { PROTECTED = self.input }
    command     = <<-END
      [ "$PROTECTED" = false ] || {
        echo "the coordinator's volume holds every cluster's keys; to destroy it, apply delete_protection = false first" >&2
        exit 1
      }
    END
  }
}
