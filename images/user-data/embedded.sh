#!/bin/sh
# Installs the muster agent that comes with this script, which makes this machine a node of @POOL@.
set -u
PATH=$PATH:/usr/sbin:/usr/bin:/sbin:/bin
fail() { echo "muster: $*" >&2; (echo "muster: $*" >>/dev/console) 2>/dev/null; exit 1; }
case $(uname -m) in x86_64|amd64) arch=amd64;; aarch64|arm64) arch=arm64;; arm*) arch=arm;; *) arch=$(uname -m);; esac
[ "$arch" = "@ARCH@" ] || fail "this user-data holds the agent for @ARCH@; make it again with --arch $arch"
for tool in base64 sha256sum; do command -v $tool >/dev/null || fail "$tool is needed"; done
dir=$(mktemp -d /var/lib/muster-install.XXXXXX) || fail "cannot write to /var/lib; run this as root"
trap 'rm -rf "$dir"' EXIT
install_agent() {
  cat >"$dir/muster-agent" || fail "cannot write the agent to /var/lib"
  [ "$(sha256sum <"$dir/muster-agent")" = "@SUM@  -" ] || fail "the agent in this user-data is cut short or damaged"
  chmod 700 "$dir/muster-agent"
  echo @TOKEN@ | MUSTER_PROXY="@PROXY@" "$dir/muster-agent" install @URLS@ --ca-sha256 @CA@ --token-file -
}
{
@AGENT@
} | install_agent
