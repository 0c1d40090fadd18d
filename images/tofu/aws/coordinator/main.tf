# A coordinator on EC2. The machine can be replaced at any time: its address and its data outlive it.

terraform {
  required_version = ">= 1.6"
  required_providers {
    aws = { source = "hashicorp/aws", version = ">= 6.0" }
  }
}

locals {
  tags = merge({ Name = var.name }, var.tags)
  rules = merge(
    { for cidr in var.allowed_cidrs : "muster ${cidr}" => { cidr = cidr, port = module.machine.port } },
    { for cidr in var.ssh_cidrs : "ssh ${cidr}" => { cidr = cidr, port = 22 } },
  )
}

data "aws_ec2_instance_type_offerings" "zones" {
  location_type = "availability-zone"

  filter {
    name   = "instance-type"
    values = [var.instance_type]
  }
}

data "aws_ami" "debian" {
  count       = var.ami == null ? 1 : 0
  most_recent = true
  owners      = ["136693071363"]

  filter {
    name   = "name"
    values = ["debian-13-amd64-*"]
  }
}

resource "aws_ebs_volume" "data" {
  availability_zone = var.subnet_id == null ? sort(data.aws_ec2_instance_type_offerings.zones.locations)[0] : data.aws_subnet.given[0].availability_zone
  size              = var.volume_size
  type              = "gp3"
  encrypted         = true
  final_snapshot    = true
  tags              = local.tags

  lifecycle {
    # Another zone would mean an empty volume, and so a coordinator that no node knows.
    ignore_changes = [availability_zone]
  }
}

data "aws_subnet" "given" {
  count = var.subnet_id == null ? 0 : 1
  id    = var.subnet_id
}

data "aws_subnet" "beside_volume" {
  id                = var.subnet_id
  default_for_az    = var.subnet_id == null ? true : null
  availability_zone = aws_ebs_volume.data.availability_zone
}

resource "aws_security_group" "this" {
  name_prefix = "${var.name}-"
  description = "muster coordinator"
  vpc_id      = data.aws_subnet.beside_volume.vpc_id
  tags        = local.tags
}

resource "aws_vpc_security_group_ingress_rule" "this" {
  for_each          = local.rules
  security_group_id = aws_security_group.this.id
  ip_protocol       = "tcp"
  from_port         = each.value.port
  to_port           = each.value.port
  cidr_ipv4         = strcontains(each.value.cidr, ":") ? null : each.value.cidr
  cidr_ipv6         = strcontains(each.value.cidr, ":") ? each.value.cidr : null
}

resource "aws_vpc_security_group_egress_rule" "this" {
  security_group_id = aws_security_group.this.id
  ip_protocol       = "-1"
  cidr_ipv4         = "0.0.0.0/0"
}

resource "aws_eip" "this" {
  domain = "vpc"
  tags   = local.tags
}

resource "aws_instance" "this" {
  ami                         = var.ami == null ? data.aws_ami.debian[0].id : var.ami
  instance_type               = var.instance_type
  subnet_id                   = data.aws_subnet.beside_volume.id
  vpc_security_group_ids      = [aws_security_group.this.id]
  key_name                    = var.key_name
  iam_instance_profile        = var.instance_profile
  user_data                   = module.machine.user_data
  user_data_replace_on_change = true
  tags                        = local.tags

  metadata_options {
    http_endpoint = "enabled"
    http_tokens   = "required"
  }

  lifecycle {
    # A newer image is taken at the next replacement, and causes none.
    ignore_changes = [ami]
  }
}

resource "aws_eip_association" "this" {
  allocation_id = aws_eip.this.id
  instance_id   = aws_instance.this.id
}

resource "aws_volume_attachment" "data" {
  device_name                    = "/dev/sdf"
  volume_id                      = aws_ebs_volume.data.id
  instance_id                    = aws_instance.this.id
  stop_instance_before_detaching = true
}

module "machine" {
  source      = "../../coordinator"
  address     = aws_eip.this.public_ip
  devices     = ["/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_${replace(aws_ebs_volume.data.id, "-", "")}", "/dev/xvdf"]
  admin_token = var.admin_token
  binary      = var.binary
  agents      = var.agents
  dns_name    = var.dns_name
  environment = var.environment
}

module "wait" {
  source  = "../../coordinator/wait"
  url     = module.machine.url
  machine = [aws_instance.this.id, aws_eip_association.this.id, aws_volume_attachment.data.id]
  seconds = var.wait_seconds
}

module "guard" {
  source    = "../../coordinator/guard"
  protected = var.delete_protection
  parts     = [aws_eip_association.this, aws_volume_attachment.data, aws_vpc_security_group_ingress_rule.this, aws_vpc_security_group_egress_rule.this]
}
