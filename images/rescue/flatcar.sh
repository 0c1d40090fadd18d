#!/bin/sh
# Writes Flatcar to a disk. It needs the files beside it; see --help.
set -eu

system=Flatcar
default_mirror=https://stable.release.flatcar-linux.net
# shellcheck source=images/rescue/common.sh
. "$(dirname "$0")/common.sh"

find_release() {
  case $(uname -m) in x86_64) releases=$mirror/amd64-usr ;; *) releases=$mirror/arm64-usr ;; esac
  if [ -z "$version" ]; then
    download "$releases/current/version.txt" version
    version=$(sed -n 's/^FLATCAR_VERSION=\([0-9.]*\).*/\1/p' "$work/version")
    [ -n "$version" ] || fail "$releases/current/version.txt names no version"
  fi
  image=$releases/$version/flatcar_production_${platform:+${platform}_}image.bin.bz2
  [ -n "$digest" ] || take_published_sha512 "$image.DIGESTS"
}

take_user_data() { take_ignition; }

is_its_image() { has_partition_named USR-A; }

configure() {
  mount_labeled OEM
  [ -z "$user_data" ] || cp "$work/user-data" "$mounted/config.ign"
  # The platform's own image says so already; one from --image may not.
  if [ -n "$platform" ] && ! grep -qs "^set oem_id=\"$platform\"" "$mounted/grub.cfg"; then
    printf '\nset oem_id="%s"\n' "$platform" >>"$mounted/grub.cfg"
  fi
}

main "$@"
