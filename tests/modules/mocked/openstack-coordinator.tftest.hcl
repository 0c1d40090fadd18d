mock_provider "openstack" {
  mock_resource "openstack_networking_port_v2" { defaults = { all_fixed_ips = ["2001:db8::5", "10.1.0.5"] } }
  mock_resource "openstack_networking_floatingip_v2" { defaults = { address = "192.0.2.1" } }
  mock_resource "openstack_blockstorage_volume_v3" { defaults = { id = "0c3b1a52-7d1e-4c0a-9f43-2f6f1f0a9b11" } }
}

variables {
  admin_token       = "a-token-that-was-chosen-beforehand"
  binary            = { url = "https://files.lab.test/muster", sha256 = sha256("") }
  wait_seconds      = 0
  delete_protection = false
  flavor            = "m1"
  image             = "Debian"
  network_id        = "private"
}

run "a_fixed_address" {
  assert {
    condition     = output.url == "https://10.1.0.5:7543"
    error_message = "The URL is not that of the port's IPv4 address."
  }

  assert {
    condition     = values(openstack_networking_secgroup_rule_v2.this)[*].port_range_min == [7543]
    error_message = "Another port is open than the coordinator's."
  }

  assert {
    condition     = strcontains(openstack_compute_instance_v2.this.user_data, "/virtio-0c3b1a52-7d1e-4c0a-9\n")
    error_message = "The machine is not told of its volume."
  }
}

run "a_floating_address" {
  variables {
    floating_ip_pool = "public"
  }

  assert {
    condition     = output.url == "https://192.0.2.1:7543"
    error_message = "The URL is not that of the floating address."
  }
}
