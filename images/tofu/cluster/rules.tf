# Firewall rules from `muster ports`. A rule belongs to a group, and admits a group or a range.
# The groups: nodes, controllers and workers by role, pool-NAME, and api for the load balancer.

locals {
  ports = [
    for port in local.outline.ports : {
      protocol = port.protocol
      first    = try(port.port, null)
      last     = try(port.endPort, port.port, null)
      from     = port.from
      group    = port.to
      purpose  = port.purpose
    } if port.to != "datastore"
  ]

  balanced = local.owner && var.api.load_balancer
  front    = local.balanced ? "api" : "controllers"
  # Where the cluster's owner has said nothing, the person's own groups decide.
  guards_front = local.owner && (local.balanced || var.rules_by_role)

  # What nodes reach through the endpoint, and so from their public addresses.
  front_ports = {
    for port in local.ports : port.purpose == "konnectivity" ? "konnectivity" : "api" => port.first
    if port.purpose == "konnectivity" || (port.from == "clients" && port.group == "controllers")
  }
  # Behind a NAT or made by an autoscaler, a node can be told from a client by nothing but its key.
  has_unknown_sources = anytrue([for pool in var.pools : pool.address == "none" || pool.autoscaling != null])
  client_front_ports  = { for name, port in local.front_ports : name => port if local.guards_front && (name == "api" || local.has_unknown_sources) }
  member_front_ports = {
    for name, port in local.front_ports : name => port
    if local.guards_front && !(contains(keys(local.client_front_ports), name) && contains(var.api.allowed_cidrs, "0.0.0.0/0"))
  }

  # kube-router, k0s's default, sends pods' packets within a subnet as they are.
  pod_cidrs = var.cidrs.pods != null ? var.cidrs.pods : local.outline.distro == "k0s" ? ["10.244.0.0/16"] : []

  # Peers and machines are keyed by place and name, since their addresses may not be known yet.
  by_role = flatten([
    [for port in local.ports : [
      merge(port, { key = port.from, from_group = port.from }),
      [for index, cidr in var.cidrs.peers : merge(port, { key = "peer-${index}", cidr = cidr })],
    ] if port.from != "clients"],
    [for port in local.ports : [
      for cidr in(port.first == port.last ? var.cidrs.clients : var.cidrs.node_ports) : merge(port, { key = cidr, cidr = cidr })
    ] if port.from == "clients" && port.group != "controllers"],
    [for cidr in local.pod_cidrs : { group = "nodes", protocol = "all", purpose = "pods", key = cidr, cidr = cidr }],
  ])

  to_front = flatten([
    [for name, port in local.client_front_ports : [
      for cidr in var.api.allowed_cidrs : { group = local.front, first = port, purpose = name, key = cidr, cidr = cidr }
    ]],
    [for name, port in local.member_front_ports : [
      for node, address in var.public_addresses : { group = local.front, first = port, purpose = name, key = node, cidr = "${address}/32" }
    ]],
    [for name, port in local.front_ports : [
      [for index, cidr in var.cidrs.peers : { group = "api", first = port, purpose = name, key = "peer-${index}", cidr = cidr }],
      [for pool, role in local.roles : [
        { group = "api", first = port, purpose = name, key = "pool-${pool}", from_group = "pool-${pool}" },
        [for _ in range(role == "worker" ? 0 : 1) : { group = "pool-${pool}", first = port, purpose = name, key = "api", from_group = "api" }],
      ]],
    ] if local.balanced],
  ])

  extra = flatten([
    for name, pool in var.pools : [
      for port in pool.ports : [
        for cidr in port.cidrs : {
          group    = "pool-${name}"
          protocol = lower(port.protocol)
          first    = port.port
          last     = coalesce(port.to_port, port.port)
          purpose  = "extra port"
          key      = cidr
          cidr     = cidr
        }
      ]
    ]
  ])

  rules_by_key = {
    for rule in concat([for rule in local.by_role : rule if var.rules_by_role], local.to_front, local.extra) :
    join(" ", compact([rule.group, try(rule.protocol, "tcp"), try(rule.first, null), try(rule.last == rule.first ? null : rule.last, null), rule.key])) => {
      group      = rule.group
      protocol   = try(rule.protocol, "tcp")
      first      = lookup(rule, "first", null)
      last       = lookup(rule, "last", lookup(rule, "first", null))
      from_group = lookup(rule, "from_group", null)
      cidr       = lookup(rule, "cidr", null)
      purpose    = replace(rule.purpose, "/[^A-Za-z0-9 ,.-]/", "")
    }...
  }

  groups_of_pool = {
    for name, role in local.roles : name => concat(["pool-${name}"], var.rules_by_role ? local.groups_of_role[role] : [])
  }
}
