variable "pools" {
  description = "Machines, by the name of the spec's pool. images/tofu/README.md describes the fields."
  type = map(object({
    count       = optional(number)
    autoscaling = optional(object({ min = number, max = number, remove_after = optional(string, "10m") }))
    type        = optional(string, "t3.medium")
    locations   = optional(list(string))
    subnet_ids  = optional(list(string))
    image       = optional(string, "debian-13-*")
    image_owner = optional(string, "136693071363") # Debian
    address     = optional(string, "public")
    root_size   = optional(number, 40)

    instance_profile  = optional(string)
    volume            = optional(object({ size = number, type = optional(string, "gp3") }))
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
    condition     = alltrue([for pool in var.pools : pool.autoscaling == null || (pool.address != "floating" && !pool.delete_protection)])
    error_message = "A pool with `autoscaling` can have neither a floating address nor `delete_protection`."
  }
}

variable "api" {
  description = "How the API is reached: at an Elastic IP on the first controller, or through a load balancer."
  type = object({
    load_balancer = optional(bool, false)
    internal      = optional(bool, false)
    allowed_cidrs = optional(list(string), ["0.0.0.0/0"])
    dns_name      = optional(string)
  })
  default = {}

  validation {
    condition     = var.api.load_balancer || !var.api.internal
    error_message = "`api.internal` needs `api.load_balancer`."
  }
}

variable "ingress" {
  description = "A load balancer that forwards each of `ports` to a port of the nodes of `pools`, and its DNS record."
  type = object({
    pools         = list(string)
    ports         = optional(map(number), { 80 = 80, 443 = 443 })
    allowed_cidrs = optional(list(string), ["0.0.0.0/0"])
    dns           = optional(object({ zone_id = string, name = string }))
  })
  default = null

  validation {
    condition     = length(setsubtract(try(var.ingress.pools, []), keys(var.pools))) == 0
    error_message = "`ingress.pools` must name keys of `pools`."
  }
}

variable "subnet_ids" {
  description = "Subnets of an existing VPC, one per zone. By default, those of the default VPC."
  type        = list(string)
  default     = null
}

variable "tag_subnets" {
  description = "Whether to tag them `kubernetes.io/cluster/NAME = shared`."
  type        = bool
  default     = false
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

variable "tags" {
  description = "For everything that is made."
  type        = map(string)
  default     = {}
}
