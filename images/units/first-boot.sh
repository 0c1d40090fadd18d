#!/bin/sh
# Written by muster bake. Installs the agent at a clone's first boot, and is safe to repeat.
set -eu
PATH=$PATH:/usr/sbin:/usr/bin:/sbin:/bin
cd "$(dirname "$0")"

if [ "${1-}" = host-keys ]; then
  # Only those that are missing.
  if [ -e /etc/ssh/sshd_config ] && command -v ssh-keygen >/dev/null; then ssh-keygen -A; fi
  exit
fi

if [ -e token ]; then
  MUSTER_PROXY=$(cat proxy) ./muster-agent install @URLS@ --ca-sha256 @CA@ --token-file token
  rm token
fi
rm -f proxy muster-agent @HOOKS@ first-boot
rmdir "$PWD" 2>/dev/null || true
