# The user-data of a coordinator's machine, which every cloud's `coordinator` module uses.

terraform {
  required_version = ">= 1.6"
}

locals {
  port     = 7543
  settings = "/etc/muster-coordinator"
  urls     = [for host in compact([var.dns_name, var.address]) : "https://${host}:${local.port}"]

  downloads = merge({ muster = var.binary }, { for arch, file in var.agents : "agents/muster-agent-${arch}" => file })

  environment = merge(
    { MUSTER_URL = join(",", local.urls) },
    length(var.agents) > 0 ? { MUSTER_AGENT_DIR = "/opt/muster/agents" } : {},
    var.environment,
    { MUSTER_DATA_DIR = "/srv/muster/data", MUSTER_ADMIN_TOKEN_SHA256 = sha256(trimspace(var.admin_token)) },
  )

  private_files = {
    "prepare.sh" = file("${path.module}/prepare.sh")
    devices      = join("", formatlist("%s\n", var.devices))
    downloads    = join("", [for name, file in local.downloads : "${name} ${lower(file.sha256)} ${file.url}\n"])
    environment  = join("", [for name, value in local.environment : "${name}=\"${replace(value, "/([\"\\\\$`])/", "\\$1")}\"\n"])
  }

  units = {
    "muster-prepare.service"       = "muster-prepare.service"
    "muster.service"               = "../../release/muster.service"
    "muster.service.d/volume.conf" = "volume.conf"
  }

  cloud_config = {
    write_files = concat(
      [for name, text in local.private_files : { path = "${local.settings}/${name}", permissions = "0600", content = replace(text, "\r\n", "\n") }],
      [for name, source in local.units : { path = "/etc/systemd/system/${name}", permissions = "0644", content = file("${path.module}/${source}") }],
      [{ path = "/etc/profile.d/muster.sh", permissions = "0644", content = "export MUSTER_DATA_DIR=/srv/muster/data\n" }],
    )
    runcmd = [["systemctl", "daemon-reload"], ["systemctl", "enable", "--now", "--no-block", "muster-prepare.service"]]
  }
}

output "user_data" {
  value     = "#cloud-config\n${yamlencode(local.cloud_config)}"
  sensitive = true
}

output "port" {
  value = local.port
}

output "url" {
  description = "By address, since a DNS record may come later."
  value       = local.urls[length(local.urls) - 1]
}
