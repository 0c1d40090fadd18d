variable "pools" {
  description = "Machines, by the name of the spec's pool. images/tofu/README.md describes the fields."
  type = map(object({
    count     = number
    type      = optional(string, "cx23")
    locations = optional(list(string))
    image     = optional(string, "debian-13")
    address   = optional(string, "public")
    spread    = optional(bool, true)

    volume            = optional(object({ size = number }))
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
    condition     = var.private_network || alltrue([for pool in var.pools : pool.address != "none"])
    error_message = "A pool with no public address needs `private_network`."
  }
}

variable "location" {
  description = "For the load balancer, the network's zone, and pools that have no `locations`."
  type        = string
  default     = "fsn1"
}

variable "api" {
  description = "How the API is reached: at the first controller's Primary IP, or through a load balancer."
  type = object({
    load_balancer      = optional(bool, false)
    load_balancer_type = optional(string, "lb11")
    allowed_cidrs      = optional(list(string), ["0.0.0.0/0"])
    dns_name           = optional(string)
  })
  default = {}

  validation {
    condition     = !var.api.load_balancer || contains(var.api.allowed_cidrs, "0.0.0.0/0")
    error_message = "Hetzner's load balancers admit everyone, so `api.allowed_cidrs` cannot narrow one."
  }
}

variable "private_network" {
  description = "Whether the nodes talk over a private network."
  type        = bool
  default     = true
}

variable "network_cidr" {
  description = "The range of that network, if the module makes it."
  type        = string
  default     = "10.0.0.0/16"
}

variable "network" {
  description = "An existing network instead: its id, and the range of the subnet to use."
  type        = object({ id = number, cidr = string })
  default     = null
}

variable "firewall_ids" {
  description = "Existing firewalls for every machine, in place of the rules by role."
  type        = list(number)
  default     = []
}

variable "labels" {
  description = "For everything that is made."
  type        = map(string)
  default     = {}
}
