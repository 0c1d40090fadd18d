variable "name" {
  description = "Names the machine and what belongs to it."
  type        = string
  default     = "muster"
}

variable "flavor" {
  description = "The name of a flavor with a root disk and at least 1 GB of memory."
  type        = string
}

variable "image" {
  description = "The name of an image: Debian 12 or later, or Ubuntu 24.04 or later."
  type        = string
}

variable "network_id" {
  description = "An existing network."
  type        = string
}

variable "floating_ip_pool" {
  description = "Where the stable address comes from. Without it, the address in the network is used."
  type        = string
  default     = null
}

variable "key_pair" {
  description = "A key pair."
  type        = string
  default     = null
}

variable "delete_protection" {
  description = "Keeps `destroy` from the volume and the address."
  type        = bool
  default     = true
}

variable "allowed_cidrs" {
  description = "Who may reach port 7543: every node, and you."
  type        = list(string)
  default     = ["0.0.0.0/0"]
}

variable "ssh_cidrs" {
  description = "Who may reach port 22. Nothing needs it."
  type        = list(string)
  default     = []
}

variable "volume_size" {
  description = "The data volume, in GB. It holds the keys, the database, binaries and backups."
  type        = number
  default     = 20
}

variable "wait_seconds" {
  description = "How long `apply` waits for the coordinator to answer; 0 does not."
  type        = number
  default     = 600
}

variable "admin_token" {
  description = "The administrator's token, such as `openssl rand -hex 32` prints. The machine gets only its SHA-256."
  type        = string
  sensitive   = true
}

variable "binary" {
  description = "Where the machine downloads `muster`, and its SHA-256. Another one replaces the machine and keeps its data."
  type        = object({ url = string, sha256 = string })
}

variable "agents" {
  description = "Agents for further architectures, by `amd64`, `arm64` or `arm`."
  type        = map(object({ url = string, sha256 = string }))
  default     = {}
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
}
