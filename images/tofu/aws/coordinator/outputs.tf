output "url" {
  description = "For `muster login` or MUSTER_URL."
  value       = module.wait.url
}

output "address" {
  value = aws_eip.this.public_ip
}

output "machine_id" {
  value = aws_instance.this.id
}

output "volume_id" {
  value = aws_ebs_volume.data.id
}
