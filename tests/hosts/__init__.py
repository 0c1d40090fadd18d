"""`host:` on booted machines, mostly with no coordinator and no distro."""
