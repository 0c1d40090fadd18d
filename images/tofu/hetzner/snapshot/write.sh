#!/bin/sh
# Runs in the rescue system, where /root/wanted has a line for the OS and one for its version.
set -eu

{ read -r os && read -r version; } </root/wanted
if [ "$os" = alpine ] && ! command -v qemu-img >/dev/null; then
  apt-get update -qq
  apt-get install -qq --no-install-recommends qemu-utils
fi
sh "/root/rescue/$os.sh" --disk /dev/sda --platform hetzner --yes ${version:+--version "$version"}
