#!/bin/sh
# Mounts the coordinator's volume and installs its programs. It runs at every boot, and again until it succeeds.
set -eu

# Written beside this script: devices, one path a line; downloads, one "NAME SHA256 URL" a line.
settings=/etc/muster-coordinator
volume=/srv/muster
programs=/opt/muster

fail() {
  echo "muster: $*" >&2
  (echo "muster: $*" >>/dev/console) 2>/dev/null || true
  exit 1
}

find_device() {
  while read -r device; do
    [ ! -b "$device" ] || return 0
  done <$settings/devices
  # udev sometimes misses a volume that was attached late.
  udevadm trigger --subsystem-match=block 2>/dev/null || true
  fail "waiting for the data volume at $(tr '\n' ' ' <$settings/devices)"
}

format_if_new() {
  status=0
  blkid --probe "$device" >/dev/null || status=$?
  [ $status != 0 ] || return 0
  [ $status = 2 ] || fail "cannot tell what $device holds; it was not formatted"
  # A new encrypted volume reads as noise, so zeros cannot be asked for. The second superblock shows our own.
  magic=$(od -An -tx1 -j $((32768 * 4096 + 56)) -N 2 "$device") || fail "cannot read $device"
  [ "$magic" != " 53 ef" ] || fail "the file system on $device is damaged, and was not formatted; repair it with e2fsck -b 32768"
  mkfs.ext4 -q -b 4096 -L muster "$device"
}

download() {
  file=$programs/$1
  [ "$(sha256sum 2>/dev/null <"$file")" != "$2  -" ] || return 0
  # The URL may be signed, so it stays out of the process list and the log.
  printf 'url = "%s"\n' "$3" | curl --config - -gfsSL --connect-timeout 10 -y 60 -Y 100 -o "$file.new" ||
    fail "cannot download $1"
  [ "$(sha256sum <"$file.new")" = "$2  -" ] || fail "the download of $1 does not have the SHA-256 $2"
  chmod 755 "$file.new"
  mv "$file.new" "$file"
}

mkdir -p $volume $programs/agents
while read -r name sum url; do download "$name" "$sum" "$url"; done <$settings/downloads
ln -sfn $programs/muster /usr/local/bin/muster

if ! mountpoint -q $volume; then
  find_device
  format_if_new
  mount -t ext4 "$device" $volume || fail "cannot mount $device as ext4"
  # The volume may have been made larger.
  resize2fs "$device" >/dev/null 2>&1 || true
fi
id muster >/dev/null 2>&1 || useradd --system --home-dir $volume/data --shell /usr/sbin/nologin muster
mkdir -p $volume/data
# The account may have had another number on the machine before this one.
chown -R muster: $volume/data
