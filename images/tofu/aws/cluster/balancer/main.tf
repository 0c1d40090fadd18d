# A network load balancer that passes TCP through.

variable "name" {
  type = string
}

variable "ports" {
  description = "The targets' port, by the port that is listened on."
  type        = map(number)
}

variable "internal" {
  type = bool
}

variable "vpc_id" {
  type = string
}

variable "subnet_ids" {
  type = list(string)
}

variable "security_group_id" {
  type = string
}

variable "tags" {
  type = map(string)
}

resource "aws_lb" "this" {
  # A name has at most 32 characters, so the whole one is a tag.
  name_prefix        = "muster"
  load_balancer_type = "network"
  internal           = var.internal
  subnets            = var.subnet_ids
  security_groups    = [var.security_group_id]
  tags               = merge(var.tags, { Name = var.name })

  enable_cross_zone_load_balancing = true
}

resource "aws_lb_target_group" "this" {
  for_each    = var.ports
  name_prefix = "muster"
  vpc_id      = var.vpc_id
  protocol    = "TCP"
  port        = each.value
  tags        = merge(var.tags, { Name = "${var.name}-${each.key}" })

  # With the client's address kept, a target could not call itself through the balancer.
  preserve_client_ip   = false
  deregistration_delay = 30

  health_check {
    protocol            = "TCP"
    interval            = 10
    healthy_threshold   = 2
    unhealthy_threshold = 2
  }
}

resource "aws_lb_listener" "this" {
  for_each          = var.ports
  load_balancer_arn = aws_lb.this.arn
  protocol          = "TCP"
  port              = each.key
  tags              = var.tags

  default_action {
    type             = "forward"
    target_group_arn = aws_lb_target_group.this[each.key].arn
  }

  lifecycle {
    # A group cannot be deleted while a listener uses it.
    replace_triggered_by = [aws_lb_target_group.this[each.key].arn]
  }
}

output "dns_name" {
  value = aws_lb.this.dns_name
}

output "zone_id" {
  value = aws_lb.this.zone_id
}

output "target_groups" {
  value = { for port, group in aws_lb_target_group.this : port => group.arn }
}
