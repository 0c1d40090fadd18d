# Only plans, since an apply would try SSH.
mock_provider "hcloud" {
  mock_resource "hcloud_server" { defaults = { id = "1" } }
}

variables {
  name    = "flatcar"
  os      = "flatcar"
  ssh_key = "ann"
}

run "a_builder_in_the_rescue_system" {
  command = plan

  assert {
    condition     = hcloud_server.builder[0].rescue == "linux64" && output.user_data_format == "ignition"
    error_message = "The builder does not boot the rescue system, or Flatcar is not given Ignition."
  }
}

run "no_snapshot_without_a_builder" {
  command         = plan
  expect_failures = [terraform_data.built]

  variables {
    builder = false
  }
}
