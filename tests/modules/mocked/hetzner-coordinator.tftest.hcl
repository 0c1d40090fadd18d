mock_provider "hcloud" {
  mock_resource "hcloud_primary_ip" { defaults = { id = 1, ip_address = "192.0.2.1" } }
  mock_resource "hcloud_firewall" { defaults = { id = "2" } }
  mock_resource "hcloud_server" { defaults = { id = "3" } }
  mock_resource "hcloud_volume" { defaults = { id = "4", linux_device = "/dev/disk/by-id/scsi-0HC_Volume_4" } }
}

variables {
  admin_token       = "a-token-that-was-chosen-beforehand"
  binary            = { url = "https://files.lab.test/muster", sha256 = sha256("") }
  wait_seconds      = 0
  delete_protection = false
}

run "a_coordinator" {
  assert {
    condition     = output.url == "https://192.0.2.1:7543"
    error_message = "The URL is not that of the Primary IP."
  }

  assert {
    condition     = hcloud_firewall.this.rule[*].port == tolist(["7543"])
    error_message = "Another port is open than the coordinator's."
  }

  assert {
    condition     = strcontains(hcloud_server.this.user_data, "scsi-0HC_Volume_4")
    error_message = "The machine is not told of its volume."
  }
}
