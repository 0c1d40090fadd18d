"""The release, and each way to install it."""
