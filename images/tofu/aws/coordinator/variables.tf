variable "name" {
  description = "Names the machine and what belongs to it."
  type        = string
  default     = "muster"
}

variable "instance_type" {
  description = "It must fit the architecture of `binary`."
  type        = string
  default     = "t3.micro"
}

variable "ami" {
  description = "Debian 12 or later, or Ubuntu 24.04 or later. By default the latest Debian 13 for amd64."
  type        = string
  default     = null
}

variable "subnet_id" {
  description = "A public subnet. By default one of the default VPC."
  type        = string
  default     = null
}

variable "key_name" {
  description = "An EC2 key pair."
  type        = string
  default     = null
}

variable "instance_profile" {
  description = "Such as one for Session Manager."
  type        = string
  default     = null
}

variable "tags" {
  description = "For everything that is made."
  type        = map(string)
  default     = {}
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
