# The cloud-neutral half of a cluster module: it reads the spec, says which machines and rules there
# are to be, and deals with the coordinator.

terraform {
  required_version = ">= 1.9"
  required_providers {
    external = { source = "hashicorp/external", version = ">= 2.3" }
  }
}

locals {
  glue  = ["sh", "${path.module}/../glue.sh"]
  owner = var.join == null

  # An autoscaled pool is open, and loses its nodes by their silence.
  counts = merge([
    for name, pool in var.pools : pool.autoscaling == null
    ? tomap({ "pools.${name}.count" = tostring(pool.count + pool.extra_seats) })
    : tomap({ "pools.${name}.count" = "null", "pools.${name}.removeAfterOffline" = pool.autoscaling.remove_after })
  ]...)

  given_outline = try(var.join.owner.outline, null)

  outline = jsondecode(local.given_outline != null ? local.given_outline : data.external.outline[0].result.json)
  name    = local.outline.name
  in_spec = { for pool in local.outline.pools : pool.name => pool }
  roles   = { for name, pool in var.pools : name => try(local.in_spec[name].role, "worker") }

  groups_of_role = {
    "single"            = ["nodes", "controllers", "workers"]
    "controller+worker" = ["nodes", "controllers", "workers"]
    "controller"        = ["nodes", "controllers"]
    "worker"            = ["nodes", "workers"]
  }

  machines = merge([
    for name, pool in var.pools : {
      for index in range(coalesce(pool.count, 0)) :
      "${local.owner ? "" : "${var.join.prefix}-"}${name}-${index + 1}" => {
        pool       = name
        index      = index
        controller = local.roles[name] != "worker"
      }
    }
  ]...)

  controllers      = [for name, machine in local.machines : name if machine.controller]
  controller_seats = sum([for pool in local.outline.pools : pool.role == "worker" ? 0 : pool.count])
  protected        = [for name, pool in var.pools : name if pool.delete_protection]

  # The spec alone says where a volume is mounted.
  unmounted = [
    for name, pool in var.pools : name
    if pool.volume != null && try(var.join.cluster, null) == null && !anytrue([
      for volume in try(local.in_spec[name].volumes, []) :
      pool.autoscaling != null || can(regex("vars\\.volume\\b", jsonencode(volume)))
    ])
  ]
}

# It has no condition, which would put it off until all that the variables mention has been made.
data "external" "outline" {
  count   = local.given_outline == null ? 1 : 0
  program = concat(local.glue, ["outline"])
  query = {
    request = jsonencode({
      spec    = var.spec
      cluster = try(var.join.cluster, null)
      pools   = keys(var.pools)
      set     = local.counts
    })
  }
}
