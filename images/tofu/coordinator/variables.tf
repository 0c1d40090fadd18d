variable "address" {
  description = "The machine's stable address."
  type        = string
}

variable "devices" {
  description = "The paths at which the data volume may appear."
  type        = list(string)
}

variable "admin_token" {
  description = "The administrator's token, such as `openssl rand -hex 32` prints. The machine gets only its SHA-256."
  type        = string
  sensitive   = true

  validation {
    condition     = can(regex("^[!-~]{32,}$", trimspace(var.admin_token)))
    error_message = "admin_token needs at least 32 random characters and no blank; try `openssl rand -hex 32`."
  }
}

variable "binary" {
  description = "Where the machine downloads `muster`, and its SHA-256. Another one replaces the machine and keeps its data."
  type        = object({ url = string, sha256 = string })

  validation {
    condition     = can(regex("^https?://[^\\s\"\\\\]+$", var.binary.url)) && can(regex("^[0-9a-fA-F]{64}$", var.binary.sha256))
    error_message = "binary needs an http or https URL, and a sha256 of 64 hex digits."
  }
}

variable "agents" {
  description = "Agents for further architectures, by `amd64`, `arm64` or `arm`."
  type        = map(object({ url = string, sha256 = string }))
  default     = {}

  validation {
    condition = alltrue([
      for arch, file in var.agents :
      contains(["amd64", "arm64", "arm"], arch) && can(regex("^https?://[^\\s\"\\\\]+$", file.url)) && can(regex("^[0-9a-fA-F]{64}$", file.sha256))
    ])
    error_message = "agents is keyed by amd64, arm64 or arm, and each needs an http or https URL and a sha256 of 64 hex digits."
  }
}

variable "dns_name" {
  description = "A name that you point at the address. Nodes try it first, so the coordinator can move later."
  type        = string
  default     = null
}

variable "environment" {
  description = "More variables for `muster serve`, such as MUSTER_BACKUP_STORE. They stand in the machine's user-data."
  type        = map(string)
  default     = {}

  validation {
    condition     = alltrue([for name in keys(var.environment) : can(regex("^[A-Za-z_][A-Za-z0-9_]*$", name))])
    error_message = "A variable's name holds only letters, digits and `_`."
  }
}
