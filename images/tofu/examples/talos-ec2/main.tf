# One Talos machine in the default VPC. The region and the keys are those of your AWS profile.
# First make its config in this folder; muster replaces the host of the URL:
#
#   talosctl gen config talos https://placeholder:6443 \
#     --config-patch 'cluster: {allowSchedulingOnControlPlanes: true}'
#
# The user-data, and so the state, holds the private keys of the cluster's CAs.

terraform {
  required_version = ">= 1.9"
  required_providers {
    aws      = { source = "hashicorp/aws", version = "~> 6.0" }
    external = { source = "hashicorp/external", version = ">= 2.3" }
  }
}

variable "ami" {
  description = "The Talos image of your region, from cloud-images.json of the release that your talosctl is of."
  type        = string
}

variable "allowed_cidrs" {
  description = "The IPv4 ranges that may reach the Kubernetes and Talos APIs: yours, and the coordinator's."
  type        = list(string)

  validation {
    condition     = length(var.allowed_cidrs) > 0 && alltrue([for cidr in var.allowed_cidrs : can(cidrnetmask(cidr))])
    error_message = "Give at least one IPv4 range, such as 203.0.113.7/32."
  }
}

variable "instance_type" {
  type    = string
  default = "t3.medium"
}

locals {
  glue        = ["sh", "${path.module}/../../glue.sh"]
  spec        = "${path.module}/cluster.yaml"
  talosconfig = abspath("${path.module}/talosconfig")
  outline     = jsondecode(data.external.outline.result.json)
  name        = local.outline.name
  handle      = terraform_data.cluster.output
}

# A spec or a machine config that muster would refuse stops the plan.
data "external" "outline" {
  program = concat(local.glue, ["outline"])
  query   = { request = jsonencode({ spec = local.spec }) }

  lifecycle {
    precondition {
      condition     = fileexists(local.talosconfig)
      error_message = "There is no talosconfig here. Run `talosctl gen config` in this folder, as main.tf shows."
    }
  }
}

resource "aws_eip" "api" {
  domain = "vpc"
  tags   = { Name = local.name }
}

resource "aws_security_group" "node" {
  name_prefix = "${local.name}-"
  tags        = { Name = local.name }

  dynamic "ingress" {
    for_each = [for port in local.outline.ports : port if port.to != "workers"]
    content {
      protocol  = ingress.value.protocol
      from_port = ingress.value.port
      to_port   = ingress.value.port
      # The machine reaches both of its own APIs through the public address too.
      cidr_blocks = concat(var.allowed_cidrs, ["${aws_eip.api.public_ip}/32"])
    }
  }

  egress {
    protocol    = "-1"
    from_port   = 0
    to_port     = 0
    cidr_blocks = ["0.0.0.0/0"]
  }
}

# Replace this to start over with an empty machine. muster names one bootstrap in a cluster's life.
resource "terraform_data" "creation" {
  triggers_replace = [local.name, aws_eip.api.public_ip]

  provisioner "local-exec" {
    interpreter = local.glue
    command     = "create"
    environment = {
      MUSTER_REQUEST = jsonencode({ cluster = local.name, spec = local.spec, set = { endpoint = aws_eip.api.public_ip } })
    }
  }
}

data "external" "found" {
  program = concat(local.glue, ["find"])
  query   = { request = jsonencode({ cluster = local.name, after = terraform_data.creation.id }) }
}

# Remembers which cluster of that name is meant, so that a destroy deletes no other.
resource "terraform_data" "cluster" {
  input            = { cluster = local.name, created = data.external.found.result.created }
  triggers_replace = terraform_data.creation.id

  lifecycle {
    ignore_changes = [input]
  }

  provisioner "local-exec" {
    when        = destroy
    interpreter = ["sh", "${path.module}/../../glue.sh"]
    command     = "delete"
    environment = { MUSTER_REQUEST = jsonencode(self.input) }
  }
}

data "external" "user_data" {
  program = concat(local.glue, ["user-data"])
  query = {
    request = jsonencode(merge(local.handle, { pool = local.outline.pools[0].name, format = "talos-config", platform = "aws" }))
  }
}

resource "aws_instance" "node" {
  ami                    = var.ami
  instance_type          = var.instance_type
  vpc_security_group_ids = [aws_security_group.node.id]
  user_data_base64       = sensitive(base64encode(data.external.user_data.result.userData))
  tags                   = { Name = local.name }

  # One hop keeps pods from the user-data, unless they share the host's network.
  metadata_options {
    http_endpoint               = "enabled"
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }

  root_block_device {
    volume_size = 30
    volume_type = "gp3"
    encrypted   = true
  }

  lifecycle {
    # Its disk is the cluster. `talosctl apply-config` and `talosctl upgrade` change it in place.
    ignore_changes       = [ami, user_data, user_data_base64]
    replace_triggered_by = [terraform_data.creation]
  }
}

resource "aws_eip_association" "api" {
  instance_id   = aws_instance.node.id
  allocation_id = aws_eip.api.id
}

resource "terraform_data" "bootstrap" {
  triggers_replace = aws_instance.node.id
  depends_on       = [aws_eip_association.api]

  provisioner "local-exec" {
    interpreter = ["sh"]
    command     = "${path.module}/bootstrap.sh"
    environment = { CLUSTER = local.name, ADDRESS = aws_eip.api.public_ip, TALOSCONFIG = local.talosconfig }
  }
}

output "address" {
  value = aws_eip.api.public_ip
}

output "kubeconfig_command" {
  value = "talosctl kubeconfig --talosconfig talosconfig --nodes ${aws_eip.api.public_ip} --endpoints ${aws_eip.api.public_ip}"
}
