variable "pools" {
  description = "Machines, by the name of the spec's pool. images/tofu/README.md describes the fields."
  type = map(object({
    count       = number
    type        = string
    image       = string
    locations   = optional(list(string))
    address     = optional(string, "none")
    boot_volume = optional(object({ size = number, type = optional(string) }))

    volume            = optional(object({ size = number, type = optional(string), location = optional(string) }))
    ssh_key           = optional(string)
    delete_protection = optional(bool, false)
    user_data_format  = optional(string)
    cloud_config      = optional(string)
    vars              = optional(map(string), {})
    extra_seats       = optional(number, 0)
    ports = optional(list(object({
      port     = number
      to_port  = optional(number)
      protocol = optional(string, "tcp")
      cidrs    = optional(list(string), ["0.0.0.0/0"])
    })), [])
  }))

  validation {
    condition     = var.floating_ip_pool != null || alltrue([for pool in var.pools : pool.address == "none"])
    error_message = "A pool with a public or floating `address` needs `floating_ip_pool`."
  }
}

variable "network" {
  description = "An existing network, and its IPv4 subnet if it has several."
  type        = object({ name = optional(string), id = optional(string), subnet_id = optional(string) })

  validation {
    condition     = (var.network.name == null) != (var.network.id == null)
    error_message = "Give `network` either a `name` or an `id`."
  }
}

variable "floating_ip_pool" {
  description = "The external network that addresses come from. Without it, even the API has only a fixed one."
  type        = string
  default     = null
}

variable "api" {
  description = "How the API is reached: at the first controller's address, or through an Octavia load balancer."
  type = object({
    load_balancer = optional(bool, false)
    allowed_cidrs = optional(list(string), ["0.0.0.0/0"])
    dns_name      = optional(string)
  })
  default = {}
}

variable "security_group_ids" {
  description = "Existing groups for every machine, in place of the rules by role."
  type        = list(string)
  default     = []
}

variable "pod_cidrs" {
  description = "Ranges that pods send from without a tunnel. By default k0s's own, and none on k3s."
  type        = list(string)
  default     = null
}

variable "metadata" {
  description = "For every server and volume."
  type        = map(string)
  default     = {}
}
