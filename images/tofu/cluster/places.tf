# Machines go round their pool's places in turn, and then stay. Otherwise one more zone, which a
# cloud may also add by itself, would move them and delete their volumes.

resource "terraform_data" "place" {
  for_each = local.machines
  input    = element(var.places[each.value.pool], each.value.index)

  lifecycle {
    ignore_changes = [input]

    postcondition {
      condition     = contains(var.places[each.value.pool], self.input)
      error_message = "${each.key} is in \"${self.input}\", which its pool no longer allows. A move can cost its volume and its address; if you mean it, `-replace` this resource."
    }
  }
}

output "places" {
  description = "By node name."
  value       = { for name, place in terraform_data.place : name => place.input }
}
