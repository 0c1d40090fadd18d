"""Boots container nodes and a coordinator on a private network. See tests/README.md."""
