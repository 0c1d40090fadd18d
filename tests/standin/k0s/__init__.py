"""The `k0s` command."""
