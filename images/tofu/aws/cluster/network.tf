locals {
  subnet_ids = var.subnet_ids != null ? var.subnet_ids : sort(data.aws_subnets.default[0].ids)
  vpc_id     = data.aws_subnet.shared[0].vpc_id

  own_subnets = merge([
    for name, pool in var.pools : { for index, id in coalesce(pool.subnet_ids, []) : "${name} ${index}" => id }
  ]...)

  # In the order of `locations`, or else in every zone that has the pool's type.
  subnets_of_pool = {
    for name, pool in var.pools : name => [
      for subnet in flatten([
        [for index, id in coalesce(pool.subnet_ids, []) : data.aws_subnet.own["${name} ${index}"]],
        [for zone in coalesce(pool.locations, []) : [
          for subnet in data.aws_subnet.shared : subnet if subnet.availability_zone == zone
        ] if pool.subnet_ids == null],
        [
          for subnet in data.aws_subnet.shared : subnet if pool.subnet_ids == null && pool.locations == null &&
          (var.subnet_ids != null || contains(data.aws_ec2_instance_type_offerings.of_pool[name].locations, subnet.availability_zone))
        ],
      ]) : { id = subnet.id, zone = subnet.availability_zone }
    ]
  }

  groups = setunion(module.cluster.groups, var.ingress == null ? [] : ["ingress"])

  security_groups_of_pool = {
    for name, groups in module.cluster.groups_of_pool :
    name => concat(var.security_group_ids, [for group in groups : aws_security_group.this[group].id])
  }
}

data "aws_subnets" "default" {
  count = var.subnet_ids == null ? 1 : 0

  filter {
    name   = "default-for-az"
    values = ["true"]
  }

  lifecycle {
    postcondition {
      condition     = length(self.ids) > 0
      error_message = "This region has no default VPC; set `subnet_ids`."
    }
  }
}

data "aws_subnet" "shared" {
  count = length(local.subnet_ids)
  id    = local.subnet_ids[count.index]
}

data "aws_subnet" "own" {
  for_each = local.own_subnets
  id       = each.value
  vpc_id   = local.vpc_id
}

data "aws_ec2_instance_type_offerings" "of_pool" {
  for_each      = var.pools
  location_type = "availability-zone"

  filter {
    name   = "instance-type"
    values = [each.value.type]
  }

  lifecycle {
    precondition {
      condition     = length(setsubtract(coalesce(each.value.locations, []), data.aws_subnet.shared[*].availability_zone)) == 0
      error_message = "The `locations` of ${each.key} must be zones that have a subnet: ${join(", ", sort(data.aws_subnet.shared[*].availability_zone))}."
    }
  }
}

resource "aws_ec2_tag" "subnet" {
  count       = var.tag_subnets ? length(local.subnet_ids) : 0
  resource_id = local.subnet_ids[count.index]
  key         = local.cluster_tag
  value       = "shared"
}

resource "aws_security_group" "this" {
  for_each    = local.groups
  name_prefix = "${local.prefix}-${each.key}-"
  description = "${each.key} of the cluster ${local.name}"
  vpc_id      = local.vpc_id
  # AWS's cloud controller wants the cluster's tag on exactly one of a machine's groups.
  tags = merge(each.key == "nodes" ? local.tags : var.tags, { Name = "${local.prefix}-${each.key}" })
}

resource "aws_vpc_security_group_ingress_rule" "this" {
  for_each          = merge(module.cluster.rules, local.ingress_rules)
  security_group_id = aws_security_group.this[each.value.group].id
  description       = each.value.purpose
  ip_protocol       = lookup({ ipip = "4", vrrp = "112", all = "-1" }, each.value.protocol, each.value.protocol)
  from_port         = each.value.protocol == "all" ? null : coalesce(each.value.first, -1)
  to_port           = each.value.protocol == "all" ? null : coalesce(each.value.last, -1)
  tags              = var.tags

  referenced_security_group_id = each.value.from_group == null ? null : aws_security_group.this[each.value.from_group].id
  cidr_ipv4                    = each.value.from_group != null ? null : strcontains(each.value.cidr, ":") ? null : each.value.cidr
  cidr_ipv6                    = each.value.from_group != null ? null : strcontains(each.value.cidr, ":") ? each.value.cidr : null
}

resource "aws_vpc_security_group_egress_rule" "this" {
  for_each = {
    for pair in setproduct(setintersection(local.groups, ["nodes", "api", "ingress"]), ["0.0.0.0/0", "::/0"]) :
    join(" ", pair) => { group = pair[0], cidr = pair[1] }
  }
  security_group_id = aws_security_group.this[each.value.group].id
  ip_protocol       = "-1"
  cidr_ipv4         = strcontains(each.value.cidr, ":") ? null : each.value.cidr
  cidr_ipv6         = strcontains(each.value.cidr, ":") ? each.value.cidr : null
  tags              = var.tags
}

output "security_group_ids" {
  description = "The groups that were made, by name, for rules of your own."
  value       = { for name, group in aws_security_group.this : name => group.id }
}
