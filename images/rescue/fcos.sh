#!/bin/sh
# Writes Fedora CoreOS to a disk. It needs the files beside it; see --help.
set -eu

system="Fedora CoreOS"
default_mirror=https://builds.coreos.fedoraproject.org
# shellcheck source=images/rescue/common.sh
. "$(dirname "$0")/common.sh"

find_release() {
  ending=-metal.$(uname -m).raw.xz
  if [ -z "$version" ]; then
    download "$mirror/streams/stable.json" stream
    version=$(sed -n "s/.*fedora-coreos-\([0-9.]*\)$ending\".*/\1/p" "$work/stream" | head -n 1)
    [ -n "$version" ] || fail "$mirror/streams/stable.json names no image for $(uname -m)"
  fi
  build=$mirror/prod/streams/stable/builds/$version/$(uname -m)
  image=$build/fedora-coreos-$version$ending
  [ -z "$digest" ] || return 0
  download_digests "$build/meta.json"
  # One object to a line, since a rescue system may have no jq.
  digest=$(tr -d '[:space:]' <"$work/digests" | tr '{' '\n' | grep -F "\"path\":\"${image##*/}\"" |
    sed -n 's/.*"sha256":"\([0-9a-f]\{64\}\)".*/\1/p')
  [ -n "$digest" ] || fail "$build/meta.json has no SHA-256 of ${image##*/}"
}

take_user_data() { take_ignition; }

is_its_image() { has_partition_named boot && has_partition_named root; }

configure() {
  mount_labeled boot
  if [ -n "$user_data" ]; then
    mkdir -p "$mounted/ignition"
    cp "$work/user-data" "$mounted/ignition/config.ign"
  fi
  [ -n "$platform" ] || return 0
  for entry in "$mounted"/loader/entries/*.conf; do
    grep -qs 'ignition\.platform\.id=' "$entry" || fail "the image has no boot entry that names a platform"
    # Written in place, so that the file keeps its SELinux label.
    sed "s/ignition\.platform\.id=[a-z]*/ignition.platform.id=$platform/" "$entry" >"$work/entry"
    cat "$work/entry" >"$entry"
  done
}

main "$@"
