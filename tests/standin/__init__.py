"""Stands in for k0s and k3s where their releases cannot be downloaded. See tests/README.md."""
