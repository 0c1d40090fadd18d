# The cluster's life on the coordinator. A destroy step sees only its own resource, so each keeps its
# request as `input`.

locals {
  handle   = terraform_data.cluster.output
  endpoint = local.owner ? coalesce(var.api.dns_name, var.api_address) : data.external.found.result.endpoint
  applied  = local.owner ? terraform_data.spec[0].id : try(var.join.owner.applied, null)

  settings = merge(local.counts, { endpoint = local.endpoint }, {
    for name, pool in var.pools : "pools.${name}.nodeIP.cidr" => var.node_cidr
    if var.node_cidr != null && !try(local.in_spec[name].setsNodeIP, true)
  })
}

resource "terraform_data" "creation" {
  count            = local.owner ? 1 : 0
  triggers_replace = local.name

  provisioner "local-exec" {
    interpreter = local.glue
    command     = "create"
    environment = { MUSTER_REQUEST = jsonencode({ cluster = local.name, spec = var.spec, set = local.counts }) }
  }
}

data "external" "found" {
  program = concat(local.glue, ["find"])
  query = {
    request = jsonencode({
      cluster = local.name
      days    = var.kubeconfig_days
      after   = local.owner ? terraform_data.creation[0].id : try(var.join.owner.applied, null)
    })
  }
}

resource "terraform_data" "name" {
  input = local.name

  lifecycle {
    precondition {
      condition     = local.outline.distro != null
      error_message = "This coordinator has no cluster ${local.name}. If it was deleted, finish with `tofu destroy`. If this apply is to make it, set `join.owner`."
    }

    precondition {
      condition     = length(setsubtract(keys(var.pools), keys(local.in_spec))) == 0
      error_message = "Every key of `pools` must be a pool of the cluster, which has: ${join(", ", keys(local.in_spec))}."
    }
  }
}

# Remembers which cluster of that name is meant.
resource "terraform_data" "cluster" {
  input = { cluster = local.name, created = data.external.found.result.created }

  lifecycle {
    ignore_changes       = [input]
    replace_triggered_by = [terraform_data.name]

    precondition {
      condition     = data.external.found.result.created != ""
      error_message = "This coordinator has no cluster ${local.name}. Check which one `muster get clusters` asks. If the cluster was deleted, finish with `tofu destroy`."
    }

    postcondition {
      condition     = self.input.created == data.external.found.result.created
      error_message = "The cluster ${local.name} on this coordinator is not the one that these machines were made for. Check which one `muster get clusters` asks, or `tofu destroy` the machines."
    }

    precondition {
      condition     = length(local.unmounted) == 0
      error_message = "The spec does not mount the `volume` of ${join(", ", local.unmounted)}. Add to the pool's `host.volumes`: {match: {volumeId: \"{{ vars.volume }}\"}, mount: /srv/data, format: ext4}"
    }

    precondition {
      condition     = alltrue([for name, pool in var.pools : pool.autoscaling == null || local.roles[name] == "worker"])
      error_message = "Only a pool of workers can have `autoscaling`."
    }

    precondition {
      condition     = !local.owner || local.controller_seats >= try(tonumber(data.external.found.result.controllers), 0) - 1
      error_message = "Controllers leave one at a time: lower their `count` by one, apply, and repeat."
    }

    precondition {
      condition     = !local.owner || var.api.load_balancer || try(var.pools[local.machines[local.controllers[0]].pool].address != "none", false) || (var.platform == "openstack" && length(local.controllers) > 0)
      error_message = "The API needs an address: give `pools` a controller with a public one, or set `api.load_balancer`."
    }
  }
}

# No machine is tied to this, in either direction. So destroying one machine never reaches it, while
# destroying everything starts with it, and the machines then go with no drain and no quorum to keep.
resource "terraform_data" "deletion" {
  count            = local.owner ? 1 : 0
  input            = merge(local.handle, { protected = local.protected })
  triggers_replace = terraform_data.cluster.id

  provisioner "local-exec" {
    when        = destroy
    interpreter = ["sh", "${path.module}/../glue.sh"]
    command     = "delete"
    environment = { MUSTER_REQUEST = jsonencode(self.input) }
  }
}

# Seats depend on this, so those of a shrinking pool are free before its lower count is applied.
resource "terraform_data" "spec" {
  count            = local.owner ? 1 : 0
  triggers_replace = [terraform_data.cluster.id, local.outline.digest, local.settings]

  provisioner "local-exec" {
    interpreter = local.glue
    command     = "apply"
    environment = { MUSTER_REQUEST = jsonencode(merge(local.handle, { spec = var.spec, set = local.settings })) }
  }
}

resource "terraform_data" "tokens" {
  for_each = local.machines
  input    = merge(local.handle, { name = each.key })

  provisioner "local-exec" {
    when        = destroy
    interpreter = ["sh", "${path.module}/../glue.sh"]
    command     = "revoke"
    environment = { MUSTER_REQUEST = jsonencode(self.input) }
  }
}

# Depends on everything, so that a destroy which it refuses has taken nothing apart.
resource "terraform_data" "guard" {
  input      = { protected = local.protected }
  depends_on = [var.machine_ids, var.parts]

  provisioner "local-exec" {
    when        = destroy
    interpreter = ["sh", "${path.module}/../glue.sh"]
    command     = "guard"
    environment = { MUSTER_REQUEST = jsonencode(self.input) }
  }
}

resource "terraform_data" "ready" {
  count            = var.wait ? 1 : 0
  triggers_replace = [local.applied, var.machine_ids]
  depends_on       = [terraform_data.guard]

  provisioner "local-exec" {
    interpreter = local.glue
    command     = "wait"
    environment = {
      MUSTER_REQUEST = jsonencode(merge(local.handle, {
        minutes = var.timeout_minutes
        names   = keys(local.machines)
        least   = { for name, pool in var.pools : name => pool.autoscaling.min if pool.autoscaling != null }
        # Seats that others fill may stay empty until after this apply.
        whole = local.owner && length(local.machines) == sum([for pool in local.outline.pools : coalesce(pool.count, 0)])
      }))
    }
  }
}

data "external" "kubeconfig" {
  program = concat(local.glue, ["kubeconfig"])
  query   = { request = jsonencode(merge(local.handle, { days = var.kubeconfig_days, after = local.applied })) }
}

# Each fetch gives another, so one is kept until at most half of its time has passed.
resource "terraform_data" "kubeconfig_term" {
  triggers_replace = [terraform_data.cluster.id, local.endpoint, var.kubeconfig_days, data.external.found.result.period]
}

resource "terraform_data" "kubeconfig" {
  # Not `input`, whose copy in `output` is not sensitive and would be printed by a plan.
  triggers_replace = sensitive(data.external.kubeconfig.result.kubeconfig)

  lifecycle {
    ignore_changes       = [triggers_replace]
    replace_triggered_by = [terraform_data.kubeconfig_term]
  }
}

check "api_survives_a_controller" {
  assert {
    condition     = !local.owner || var.api.load_balancer || length(local.controllers) < 2
    error_message = "The API's address is on the first controller alone, and is away when that one is. Set `api.load_balancer`."
  }
}
