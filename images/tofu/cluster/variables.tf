# Each cloud's module passes these on, and images/tofu/README.md describes them.

variable "platform" {
  type = string
}

variable "spec" {
  type = string

  validation {
    condition     = (var.spec == null) != (var.join == null)
    error_message = "Set either `spec`, to the path of the cluster's spec, or `join`."
  }
}

variable "join" {
  type = object({ prefix = string, cluster = string, owner = map(string) })

  validation {
    condition     = var.join == null ? true : (var.join.cluster == null) != (var.join.owner == null)
    error_message = "`join` needs either `cluster`, the name of an existing one, or `owner`, that output of another module."
  }

  validation {
    condition     = var.join == null || can(regex("^[a-z0-9]([a-z0-9-]*[a-z0-9])?$", var.join.prefix))
    error_message = "`join.prefix` starts the nodes' names, so it has lower-case letters, digits and hyphens."
  }
}

variable "pools" {
  type = map(object({
    count             = number
    autoscaling       = optional(object({ min = number, max = number, remove_after = string }))
    type              = string
    address           = string
    volume            = object({ size = number })
    ports             = list(object({ port = number, to_port = number, protocol = string, cidrs = list(string) }))
    delete_protection = bool
    user_data_format  = string
    cloud_config      = string
    vars              = map(string)
    extra_seats       = number
  }))

  validation {
    condition = alltrue([
      for pool in var.pools : (pool.count == null) != (pool.autoscaling == null) &&
      can(regex("^[0-9]+$", coalesce(pool.count, 0))) && can(regex("^[0-9]+$", pool.extra_seats))
    ])
    error_message = "Each pool needs a `count` that is a whole number, or on AWS `autoscaling` in its place."
  }

  validation {
    condition     = alltrue([for pool in var.pools : contains(["public", "floating", "none"], pool.address)])
    error_message = "A pool's `address` is \"public\", \"floating\" or \"none\"."
  }

  validation {
    condition     = alltrue([for pool in var.pools : contains(["sh", "cloud-config", "ignition"], coalesce(pool.user_data_format, "sh"))])
    error_message = "A pool's `user_data_format` is \"sh\", \"cloud-config\" or \"ignition\"."
  }

  validation {
    condition = alltrue([
      for port in flatten(values(var.pools)[*].ports) :
      contains(["tcp", "udp"], lower(port.protocol)) && port.port >= 1 &&
      port.port <= coalesce(port.to_port, port.port) && coalesce(port.to_port, port.port) <= 65535
    ])
    error_message = "In `ports`, `protocol` is \"tcp\" or \"udp\", and `port` and `to_port` rise from 1 to 65535."
  }
}

variable "api" {
  type = object({ load_balancer = bool, allowed_cidrs = list(string), dns_name = string })
}

variable "cidrs" {
  type = object({ peers = list(string), clients = list(string), node_ports = list(string), pods = list(string) })

  validation {
    condition = alltrue([
      for cidr in flatten([
        [for list in values(var.cidrs) : list if list != null],
        var.api.allowed_cidrs,
        [for pool in var.pools : pool.ports[*].cidrs],
      ]) : can(cidrhost(cidr, 0))
    ])
    error_message = "Address ranges are written like 192.0.2.0/24, and one address like 192.0.2.7/32."
  }
}

variable "wait" {
  type = bool
}

variable "timeout_minutes" {
  type = number

  validation {
    condition     = can(regex("^[1-9][0-9]*$", var.timeout_minutes))
    error_message = "`timeout_minutes` is a whole number from 1."
  }
}

variable "kubeconfig_days" {
  type = number

  validation {
    condition     = can(regex("^[1-9][0-9]*$", var.kubeconfig_days)) && var.kubeconfig_days <= 3650
    error_message = "`kubeconfig_days` is a whole number from 1 to 3650."
  }
}

# The rest is what the cloud's module has decided or made.

variable "rules_by_role" {
  description = "False where the person's own groups take the place of those by role."
  type        = bool
}

variable "places" {
  description = "By pool: the zones or subnets that its machines may be in."
  type        = map(list(string))

  validation {
    condition     = alltrue([for places in var.places : length(places) > 0])
    error_message = "There is nowhere to put ${join(", ", [for pool, places in var.places : pool if length(places) == 0])}; check the pool's `locations`, and that its `type` is offered there."
  }
}

variable "api_address" {
  type = string
}

variable "node_cidr" {
  description = "The `nodeIP` of pools for which the spec chooses none."
  type        = string
  default     = null
}

variable "public_addresses" {
  description = "By node name, where they are known before the machines are."
  type        = map(string)
  default     = {}
}

variable "machine_ids" {
  type = list(string)
}

variable "parts" {
  description = "Whatever else the nodes need in order to get ready."
  type        = any
}
