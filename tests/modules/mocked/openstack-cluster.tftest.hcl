mock_provider "openstack" {
  mock_data "openstack_networking_subnet_v2" { defaults = { cidr = "10.1.0.0/24" } }
  mock_resource "openstack_networking_port_v2" { defaults = { all_fixed_ips = ["10.1.0.5"] } }
  mock_resource "openstack_networking_floatingip_v2" { defaults = { address = "192.0.2.1" } }
  mock_resource "openstack_lb_loadbalancer_v2" { defaults = { vip_address = "10.1.0.9" } }
}

variables {
  spec    = "../../examples/openstack/cluster.yaml"
  wait    = false
  network = { name = "private" }
}

run "a_floating_address" {
  variables {
    floating_ip_pool = "public"
    peer_cidrs       = ["2001:db8::/32"]
    api              = { allowed_cidrs = ["198.51.100.0/24"] }
    pools = {
      control = { count = 1, type = "m1", image = "Debian", address = "floating", boot_volume = { size = 20 } }
      workers = { count = 2, type = "m1", image = "0c3b1a52-7d1e-4c0a-9f43-2f6f1f0a9b11", locations = ["a", "b"], volume = { size = 10 } }
    }
  }

  assert {
    condition     = strcontains(output.kubeconfig, "https://192.0.2.1:6443")
    error_message = "The endpoint is not the controller's floating address."
  }

  assert {
    condition = toset(compact([
      for rule in openstack_networking_secgroup_rule_v2.this : try(cidrsubnet(rule.remote_ip_prefix, 0, 0), "") if rule.port_range_min == 6443
    ])) == toset(["198.51.100.0/24", "192.0.2.1/32", "2001:db8::/32"])
    error_message = "The API is open to others than clients, members and peers."
  }

  assert {
    condition     = openstack_networking_secgroup_rule_v2.this["workers tcp 10250 peer-0"].ethertype == "IPv6"
    error_message = "A peer's rule has the wrong family."
  }

  assert {
    condition     = keys(data.openstack_images_image_v2.named) == ["control"]
    error_message = "An image's id is looked up as a name."
  }
}

run "a_load_balancer_with_no_floating_address" {
  variables {
    api                = { load_balancer = true, allowed_cidrs = ["198.51.100.0/24"] }
    security_group_ids = ["mine"]
    pools              = { control = { count = 3, type = "m1", image = "Debian" } }
  }

  assert {
    condition     = strcontains(output.kubeconfig, "https://10.1.0.9:6443")
    error_message = "The endpoint is not the load balancer."
  }

  assert {
    condition     = toset(openstack_lb_listener_v2.api["konnectivity"].allowed_cidrs) == toset(["198.51.100.0/24", "10.1.0.0/24"])
    error_message = "Nodes behind the router cannot reach konnectivity."
  }

  assert {
    condition     = keys(openstack_networking_secgroup_rule_v2.this) == ["pool-control tcp 6443 api", "pool-control tcp 8132 api"]
    error_message = "Other rules are made beside the existing group than those for the load balancer."
  }
}
