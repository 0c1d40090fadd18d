#!/bin/sh
# Writes Alpine's cloud-init image to a disk. It needs the files beside it; see --help.
set -eu

system=Alpine
default_mirror=https://dl-cdn.alpinelinux.org/alpine
# shellcheck source=images/rescue/common.sh
. "$(dirname "$0")/common.sh"

find_release() {
  need qemu-img qemu-utils
  case $version in
  '') branch=latest-stable release='[0-9.]+' ;;
  *.*.*) branch=v${version%.*} release=$version ;;
  *) branch=v$version release="$version\\.[0-9]+" ;;
  esac
  firmware=uefi
  [ -d /sys/firmware/efi ] || [ "$(uname -m)" != x86_64 ] || firmware=bios
  folder=$mirror/$branch/releases/cloud
  download "$folder/" listing
  # Older names begin with `generic_` and name a firmware; newer images boot with either.
  name=$(grep -oE "[\"/](generic_)?alpine-$release-$(uname -m)(-$firmware)?-cloudinit-r[0-9]+\\.qcow2\"" "$work/listing" |
    tr -d '"/' | sort -t - -k 2V | tail -n 1)
  [ -n "$name" ] || fail "$folder/ lists no cloud-init image of ${version:-Alpine} for $(uname -m) and $firmware"
  image=$folder/$name
  [ -n "$digest" ] || take_published_sha512 "$image.sha512"
}

# A file, or the folder that `--format nocloud --out` makes.
take_user_data() {
  if [ -d "$user_data" ]; then
    take_text "$user_data/meta-data" meta-data
    [ ! -e "$user_data/network-config" ] || take_text "$user_data/network-config" network-config
    user_data=$user_data/user-data
  else
    echo "instance-id: muster-rescue" >"$work/meta-data"
  fi
  take_text "$user_data" user-data
  head -n 1 "$work/user-data" | grep -qiE '^(#!|#cloud-config|Content-Type:|MIME-Version:)' ||
    fail "$user_data is not for cloud-init; make it with \`muster user-data --format sh\`"
}

# One for BIOS has no partitions at all, so only the other two systems can be ruled out.
is_its_image() { ! has_partition_named USR-A && ! has_partition_named BIOS-BOOT; }

configure() {
  mount_labeled /
  [ -d "$mounted/etc/cloud/cloud.cfg.d" ] || fail "the image has no cloud-init; take one with \`cloudinit\` in its name"
  source=Hetzner
  if [ -n "$user_data" ]; then
    source=NoCloud seed=$mounted/var/lib/cloud/seed/nocloud
    (umask 022 && mkdir -p "$seed")
    for part in user-data meta-data network-config; do
      [ ! -e "$work/$part" ] || cp "$work/$part" "$seed/$part"
    done
  fi
  (umask 022 && echo "datasource_list: [$source, None]" >"$mounted/etc/cloud/cloud.cfg.d/99-muster.cfg")
}

main "$@"
