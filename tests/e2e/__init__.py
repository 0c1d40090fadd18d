"""Scenarios: muster, from a spec and user-data to a cluster that runs a pod."""
