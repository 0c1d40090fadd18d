# One instance, with its volume and addresses.

variable "name" {
  type = string
}

variable "pool" {
  type = any
}

variable "ami" {
  type = string
}

variable "subnet" {
  type = object({ id = string, zone = string })
}

variable "security_group_ids" {
  type = list(string)
}

variable "routes_pods" {
  type = bool
}

variable "api_ip" {
  description = "The API's Elastic IP, on the machine that has it."
  type        = object({ id = string, address = string })
}

variable "target_groups" {
  type = map(string)
}

variable "front" {
  description = "Where the machine's public address must be let in."
  type        = object({ group_id = string, ports = map(number) })
}

variable "tags" {
  type = map(string)
}

locals {
  tags           = merge(var.tags, { Name = var.name })
  volume_id      = one(aws_ebs_volume.data[*].id)
  vars           = { for volume in aws_ebs_volume.data : "volume" => volume.id }
  floating       = var.api_ip == null && var.pool.address == "floating"
  public_address = var.api_ip != null ? var.api_ip.address : local.floating ? aws_eip.this[0].public_ip : var.pool.address == "none" ? null : aws_instance.this.public_ip
}

resource "aws_ebs_volume" "data" {
  count             = var.pool.volume == null ? 0 : 1
  availability_zone = var.subnet.zone
  size              = var.pool.volume.size
  type              = var.pool.volume.type
  tags              = local.tags
}

resource "aws_eip" "this" {
  count  = local.floating ? 1 : 0
  domain = "vpc"
  tags   = local.tags
}

resource "aws_instance" "this" {
  ami                     = var.ami
  instance_type           = var.pool.type
  subnet_id               = var.subnet.id
  vpc_security_group_ids  = var.security_group_ids
  key_name                = var.pool.ssh_key
  iam_instance_profile    = var.pool.instance_profile
  source_dest_check       = !var.routes_pods
  disable_api_termination = var.pool.delete_protection
  user_data_base64        = sensitive(base64encode(data.external.user_data.result.userData))
  tags                    = local.tags

  associate_public_ip_address = var.pool.address != "none"

  # One hop keeps pods from the user-data. With a profile they need the second, for its credentials.
  metadata_options {
    http_endpoint               = "enabled"
    http_tokens                 = "required"
    http_put_response_hop_limit = var.pool.instance_profile == null ? 1 : 2
  }

  root_block_device {
    volume_size = var.pool.root_size
    volume_type = "gp3"
    encrypted   = true
    tags        = local.tags
  }

  lifecycle {
    # A stopped instance reads as having no public address.
    ignore_changes       = [user_data, user_data_base64, ami, key_name, associate_public_ip_address]
    replace_triggered_by = [terraform_data.identity]
  }
}

resource "aws_volume_attachment" "data" {
  count       = length(aws_ebs_volume.data)
  device_name = "/dev/sdf"
  instance_id = aws_instance.this.id
  volume_id   = local.volume_id
  # A mounted volume does not come loose. The instance's end frees it.
  skip_destroy = true
}

resource "aws_eip_association" "this" {
  count         = var.api_ip != null || local.floating ? 1 : 0
  instance_id   = aws_instance.this.id
  allocation_id = local.floating ? aws_eip.this[0].id : var.api_ip.id
}

resource "aws_lb_target_group_attachment" "this" {
  for_each         = var.target_groups
  target_group_arn = each.value
  target_id        = aws_instance.this.id
}

resource "aws_vpc_security_group_ingress_rule" "front" {
  for_each          = { for name, port in var.front.ports : name => port if var.pool.address != "none" }
  security_group_id = var.front.group_id
  description       = "${each.key} for ${var.node}"
  ip_protocol       = "tcp"
  from_port         = each.value
  to_port           = each.value
  # A stopped instance has only its private address.
  cidr_ipv4 = "${coalesce(local.public_address, aws_instance.this.private_ip)}/32"
}

output "facts" {
  value = {
    id              = aws_instance.this.id
    name            = var.name
    pool            = var.seat.user_data.pool
    public_address  = local.public_address
    private_address = aws_instance.this.private_ip
    volume_id       = local.volume_id
  }
  # Whatever waits for the machine waits for all of it.
  depends_on = [terraform_data.seat]
}
