"""Tests of the OpenTofu modules, which `tests/tofu` runs."""
