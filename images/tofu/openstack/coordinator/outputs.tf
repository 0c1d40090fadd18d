output "url" {
  description = "For `muster login` or MUSTER_URL."
  value       = module.wait.url
}

output "address" {
  value = local.address
}

output "machine_id" {
  value = openstack_compute_instance_v2.this.id
}

output "volume_id" {
  value = openstack_blockstorage_volume_v3.data.id
}
