# Hetzner's ids are numbers, which a mock does not know.
mock_provider "hcloud" {
  mock_resource "hcloud_primary_ip" { defaults = { id = 1, ip_address = "192.0.2.1" } }
  mock_resource "hcloud_floating_ip" { defaults = { id = "2", ip_address = "192.0.2.2" } }
  mock_resource "hcloud_load_balancer" { defaults = { id = "3", ipv4 = "192.0.2.3" } }
  mock_resource "hcloud_network" { defaults = { id = "4" } }
  mock_resource "hcloud_firewall" { defaults = { id = "5" } }
  mock_resource "hcloud_placement_group" { defaults = { id = "6" } }
  mock_resource "hcloud_server" { defaults = { id = "7" } }
  mock_resource "hcloud_volume" { defaults = { id = "8" } }
}

variables {
  spec = "../../examples/hetzner/cluster.yaml"
  wait = false
  pools = {
    control = { count = 1 }
    workers = { count = 2, address = "floating", volume = { size = 10 }, ports = [{ port = 5000, to_port = 5010 }] }
  }
}

run "a_fixed_address" {
  assert {
    condition     = strcontains(output.kubeconfig, "https://192.0.2.1:6443")
    error_message = "The endpoint is not the controller's Primary IP."
  }

  assert {
    condition = toset(flatten([
      for group, firewall in hcloud_firewall.this : [for rule in firewall.rule : "${group} ${rule.port}" if contains(rule.source_ips, "0.0.0.0/0")]
    ])) == toset(["controllers 6443", "workers 80", "workers 443", "pool-workers 5000-5010"])
    error_message = "Other ports are open to everyone than the API, the ingress and the extra ones."
  }

  assert {
    condition     = [for rule in hcloud_firewall.this["workers"].rule : rule.source_ips if rule.port == "10250"] == [toset(["192.0.2.1/32"])]
    error_message = "The kubelet is not open to the members alone."
  }

  assert {
    condition     = output.machines["workers-2"].volume_id == "8" && output.machines["workers-2"].floating_ip == "192.0.2.2"
    error_message = "A worker lacks its volume or its floating address."
  }
}

run "a_load_balancer_and_an_existing_network" {
  variables {
    api          = { load_balancer = true }
    network      = { id = 40, cidr = "10.4.0.0/24" }
    firewall_ids = [50]
    pools = {
      control = { count = 3, address = "none", locations = ["fsn1", "nbg1"] }
      workers = { count = 11, volume = { size = 10 } }
    }
  }

  assert {
    condition     = strcontains(output.kubeconfig, "https://192.0.2.3:6443")
    error_message = "The endpoint is not the load balancer."
  }

  assert {
    condition     = hcloud_load_balancer_network.api[0].subnet_id == "40-10.4.0.0/24" && length(hcloud_network.this) == 0
    error_message = "The existing network is not used."
  }

  assert {
    condition     = keys(hcloud_firewall.this) == ["pool-control", "pool-workers"]
    error_message = "Firewalls by role are made beside the existing one."
  }

  assert {
    condition     = keys(hcloud_placement_group.this) == ["control-1", "workers-1", "workers-2"]
    error_message = "A placement group would have more than ten servers."
  }
}

run "no_private_network" {
  variables {
    api             = { load_balancer = true }
    private_network = false
    pools           = { control = { count = 3, locations = ["nbg1", "fsn1"] } }
  }

  assert {
    condition     = one(hcloud_firewall.this["pool-control"].rule).source_ips == toset(["192.0.2.3/32"])
    error_message = "The load balancer cannot reach the controllers."
  }

  assert {
    condition     = values(hcloud_primary_ip.this)[*].location == ["fsn1", "nbg1", "fsn1"]
    error_message = "Another order of `locations` has moved the machines."
  }
}
