output "url" {
  description = "For `muster login` or MUSTER_URL."
  value       = module.wait.url
}

output "address" {
  value = hcloud_primary_ip.this.ip_address
}

output "machine_id" {
  value = hcloud_server.this.id
}

output "volume_id" {
  value = hcloud_volume.data.id
}
