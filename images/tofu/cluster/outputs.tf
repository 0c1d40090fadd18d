output "name" {
  value = local.name
}

output "machines" {
  description = "By node name: pool, index, and whether it is a controller."
  value       = local.machines
}

output "api_holder" {
  description = "The node that has the API's address, unless a load balancer or another module does."
  value       = local.owner && !local.balanced ? try(local.controllers[0], null) : null
}

output "balanced" {
  value = local.balanced
}

output "front_ports" {
  description = "What the endpoint must forward."
  value       = local.front_ports
}

output "member_front" {
  description = "The group and ports that a machine's public address must be let into."
  value       = { group = local.front, ports = local.member_front_ports }
}

output "groups" {
  value = toset(concat(
    flatten(values(local.groups_of_pool)),
    var.rules_by_role ? local.groups_of_role.single : [],
    local.balanced ? ["api"] : [],
  ))
}

output "groups_of_pool" {
  value = local.groups_of_pool
}

output "rules" {
  value = { for key, same in local.rules_by_key : key => same[0] }
}

output "pod_cidrs" {
  value = local.pod_cidrs
}

output "seats" {
  description = "By pool: what a machine needs to take its seat and to give it up."
  value = {
    for name, pool in var.pools : name => {
      user_data = merge(local.handle, {
        pool     = name
        platform = var.platform
        format   = pool.user_data_format
        merge    = pool.cloud_config
        vars     = pool.vars
        after    = local.applied
      })
      removal = merge(local.handle, { protected = pool.delete_protection ? [name] : [], minutes = var.timeout_minutes })
      # A change to one of these replaces the machine. Resizing in place would stop all controllers at once.
      identity = merge(
        { cluster = terraform_data.cluster.id },
        { for key in ["type"] : key => pool.type if local.roles[name] != "worker" && local.controller_seats > 1 },
      )
    }
  }
}

output "owner" {
  description = "`outline` is known before the cluster exists, and `applied` only once it does."
  value       = { outline = jsonencode(local.outline), applied = local.applied }
}

output "endpoint" {
  value = local.endpoint
}

output "kubeconfig" {
  value      = terraform_data.kubeconfig.triggers_replace
  sensitive  = true
  depends_on = [terraform_data.ready]
}

output "controller_pools" {
  value = [for name, role in local.roles : name if role != "worker"]
}
