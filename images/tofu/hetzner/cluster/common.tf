# Alike for every cloud; see images/tofu/README.md.

variable "spec" {
  description = "The path of the cluster's spec. Its `endpoint` and the counts of `pools` are filled in."
  type        = string
  default     = null
}

variable "join" {
  description = "In place of `spec`: adds nodes named `prefix`-… to the existing `cluster`, or to that of another module's `owner`."
  type        = object({ prefix = string, cluster = optional(string), owner = optional(map(string)) })
  default     = null
}

variable "peer_cidrs" {
  description = "Where the cluster's other nodes call from. They count as members."
  type        = list(string)
  default     = []
}

variable "client_cidrs" {
  description = "Who may reach the spec's `ports`, and k3s's ingress."
  type        = list(string)
  default     = ["0.0.0.0/0"]
}

variable "node_port_cidrs" {
  description = "Who may reach NodePort services."
  type        = list(string)
  default     = []
}

variable "wait" {
  description = "Whether `apply` ends only when the nodes are ready."
  type        = bool
  default     = true
}

variable "timeout_minutes" {
  description = "For that wait, and for each node's removal."
  type        = number
  default     = 15
}

variable "kubeconfig_days" {
  description = "How long the kubeconfig works. An `apply` renews it within half of that."
  type        = number
  default     = 30
}

output "name" {
  description = "The cluster's name."
  value       = module.cluster.name
}

output "endpoint" {
  description = "The API's name or address."
  value       = module.cluster.endpoint
}

output "api_address" {
  description = "What `api.dns_name` must point at."
  value       = local.api_address
}

output "kubeconfig" {
  description = "An administrator's kubeconfig. What uses it waits until the nodes are ready."
  value       = module.cluster.kubeconfig
  sensitive   = true
}

output "machines" {
  description = "By node name: id, name, pool, public_address, private_address and volume_id."
  value       = { for name, machine in module.machine : name => machine.facts }
}

output "owner" {
  description = "For `join.owner` of another module in the same configuration."
  value       = module.cluster.owner
}
