"""The `k3s` command."""
