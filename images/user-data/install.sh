#!/bin/sh
# Installs the muster agent, which makes this machine a node of @POOL@.
set -u;
PATH=$PATH:/usr/sbin:/usr/bin:/sbin:/bin;
say() { echo "muster: $*" >&2; (echo "muster: $*" >>/dev/console) 2>/dev/null; };
get() {
  # Under packet loss TCP pauses for ever longer, so a new connection soon fetches the rest.
  [ -s "$2" ] && stall=5 || stall=30;
  # 33 says that the server cannot resume.
  if command -v curl >/dev/null; then curl -gfksSC- --connect-timeout 5 -y "$stall" -Y 100 -o "$2" "$1" || { [ $? = 33 ] && rm "$2"; false; };
  # Some busybox builds crash on -T, or lack the other option.
  else wget -qc -t 1 -T 30 --no-check-certificate -O "$2" "$1" || wget -qc -t 1 -O "$2" "$1"; fi;
};
case $(uname -m) in x86_64|amd64) sum="@amd64@";; aarch64|arm64) sum="@arm64@";; arm*) sum="@arm@";; *) sum="";; esac;
[ -n "$sum" ] || { say "this user-data has no agent for $(uname -m)"; exit 1; };
command -v curl >/dev/null || command -v wget >/dev/null || { say "curl or wget is needed"; exit 1; };
command -v sha256sum >/dev/null || { say "sha256sum is needed"; exit 1; };
dir=$(mktemp -d /var/lib/muster-install.XXXXXX) || { say "cannot write to /var/lib; run this as root"; exit 1; };
set -- @HOSTS@;
proxy="@PROXY@";
tries=0;
while :; do
  for host; do
    for scheme in https http; do
      # Every other try goes without the proxy, which may not lead to the coordinator.
      ( [ -z "$proxy" ] || [ $((tries % 2)) = 1 ] || export http_proxy="$proxy" https_proxy="$proxy";
        get "$scheme://$host/download/agent/$sum" "$dir/muster-agent" ) 2>"$dir/log" || continue;
      [ "$(sha256sum <"$dir/muster-agent")" = "$sum  -" ] && break 3;
      rm "$dir/muster-agent";
      echo "what $host sent is not the expected agent" >"$dir/log";
    done;
  done;
  [ $((tries % 30)) = 0 ] && say "waiting for the coordinator at $*: $(tail -n 1 "$dir/log")";
  tries=$((tries + 1));
  sleep $((tries < 60 ? 1 : 5));
done;
chmod 700 "$dir/muster-agent";
echo @TOKEN@ | MUSTER_PROXY=$proxy "$dir/muster-agent" install @URLS@ --ca-sha256 @CA@ --token-file -;
status=$?;
rm -rf "$dir";
exit $status;
