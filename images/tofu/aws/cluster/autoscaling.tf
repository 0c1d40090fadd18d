locals {
  autoscaled = { for name, pool in var.pools : name => pool if pool.autoscaling != null }
}

data "external" "pool_user_data" {
  for_each = local.autoscaled
  program  = ["sh", "${path.module}/../../glue.sh", "user-data"]
  query    = { request = jsonencode(module.cluster.seats[each.key].user_data) }
}

# Keeps a pending change of the spec from showing as a change of user-data.
resource "terraform_data" "pool_settings" {
  for_each         = local.autoscaled
  triggers_replace = [module.cluster.seats[each.key].identity, each.value.vars, each.value.user_data_format, try(filesha256(each.value.cloud_config), null)]
}

resource "terraform_data" "pool_user_data" {
  for_each = local.autoscaled
  # Not `input`, whose copy in `output` is not sensitive and would be printed by a plan.
  triggers_replace = sensitive(data.external.pool_user_data[each.key].result.userData)

  lifecycle {
    ignore_changes       = [triggers_replace]
    replace_triggered_by = [terraform_data.pool_settings[each.key]]
  }
}

resource "aws_launch_template" "pool" {
  for_each      = local.autoscaled
  name_prefix   = "${local.prefix}-${each.key}-"
  image_id      = data.aws_ami.of_pool[each.key].id
  instance_type = each.value.type
  key_name      = each.value.ssh_key
  user_data     = base64encode(terraform_data.pool_user_data[each.key].triggers_replace)
  tags          = var.tags

  network_interfaces {
    associate_public_ip_address = each.value.address == "public"
    security_groups             = local.security_groups_of_pool[each.key]
    delete_on_termination       = true
  }

  dynamic "iam_instance_profile" {
    for_each = each.value.instance_profile[*]
    content {
      name = iam_instance_profile.value
    }
  }

  metadata_options {
    http_endpoint               = "enabled"
    http_tokens                 = "required"
    http_put_response_hop_limit = each.value.instance_profile == null ? 1 : 2
  }

  block_device_mappings {
    device_name = data.aws_ami.of_pool[each.key].root_device_name
    ebs {
      volume_size           = each.value.root_size
      volume_type           = "gp3"
      encrypted             = true
      delete_on_termination = true
    }
  }

  dynamic "block_device_mappings" {
    for_each = each.value.volume[*]
    content {
      device_name = "/dev/sdf"
      ebs {
        volume_size           = block_device_mappings.value.size
        volume_type           = block_device_mappings.value.type
        delete_on_termination = true
      }
    }
  }

  dynamic "tag_specifications" {
    for_each = ["instance", "volume"]
    content {
      resource_type = tag_specifications.value
      tags          = merge(local.tags, { Name = "${local.prefix}-${each.key}" })
    }
  }
}

resource "aws_autoscaling_group" "pool" {
  for_each            = local.autoscaled
  name_prefix         = "${local.prefix}-${each.key}-"
  min_size            = each.value.autoscaling.min
  max_size            = each.value.autoscaling.max
  vpc_zone_identifier = local.subnets_of_pool[each.key][*].id
  target_group_arns   = values(local.target_groups_of_pool[each.key])

  launch_template {
    id      = aws_launch_template.pool[each.key].id
    version = aws_launch_template.pool[each.key].latest_version
  }

  # The last two are how Cluster Autoscaler finds the group.
  dynamic "tag" {
    for_each = merge(local.tags, { "k8s.io/cluster-autoscaler/enabled" = "true", "k8s.io/cluster-autoscaler/${local.name}" = "owned" })
    content {
      key                 = tag.key
      value               = tag.value
      propagate_at_launch = false
    }
  }
}

output "autoscaling_groups" {
  description = "Their names, by pool."
  value       = { for name, group in aws_autoscaling_group.pool : name => group.name }
}
