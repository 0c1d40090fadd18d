# shellcheck shell=sh disable=SC2034,SC2154 # the variables are those of common.sh
# Making sure of the disk, and writing it.

check_disk() {
  [ -b "$disk" ] || fail "$disk is not a disk; \`lsblk\` lists them"
  disk=$(readlink -f "$disk")
  kind=$(lsblk -dnro TYPE "$disk")
  case $kind in
  disk | loop) ;;
  part) fail "$disk is a partition; name the whole disk" ;;
  *) fail "$disk is of the kind \`$kind\`, and not a disk to boot from" ;;
  esac
  # An attached volume can take the name /dev/sda from the server's own disk.
  for volume in /dev/disk/by-id/*HC_Volume*; do
    [ "$(readlink -f "$volume")" != "$disk" ] || fail "$disk is the Hetzner volume ${volume##*_}, and not the server's own disk"
  done
  in_use=$(lsblk -nrpo NAME,MOUNTPOINT "$disk" | awk 'NF > 1 { print $1 " is in use as " $2; exit }')
  [ -z "$in_use" ] || fail "$in_use; is this the right disk? If so, unmount that"
  holder=$(lsblk -nrpo NAME,TYPE "$disk" | awk 'NR > 1 && $2 != "part" { print $1 " (" $2 ")"; exit }')
  [ -z "$holder" ] || fail "$disk is part of $holder; is this the right disk? If so, stop that"
  [ "$(blockdev --getro "$disk")" = 0 ] || fail "$disk is read-only"
  [ "$(blockdev --getss "$disk")" = 512 ] || fail "$disk does not have the 512-byte sectors that the image is made for"
}

confirm() {
  lsblk -po NAME,SIZE,FSTYPE,LABEL,MODEL "$disk" >&2
  printf 'Erase all of %s and write %s to it? [y/N] ' "$disk" "$system" >&2
  read -r answer || answer=
  case $(lowercase "$answer") in y | yes) ;; *) exit 1 ;; esac
}

write_disk() {
  say "Writing $disk"
  # Old signatures past the image's end, such as a GPT's copy or a RAID's, would confuse the new system.
  # wipefs also refuses a disk that is in use where lsblk cannot see it.
  wipefs -aq "$disk" || { state_of_disk="was not written." && fail "cannot clear $disk; is it in use?"; }
  unpack | dd of="$disk" bs=4M conv=fsync,notrunc 2>"$work/log" || fail "cannot write $disk: $(head -n 1 "$work/log")"
  [ ! -e "$work/unpacking-failed" ] || fail "cannot unpack $image"
  settle
  # Either may fail: the first where the kernel does not scan this disk, the second where it has no partitions.
  blockdev --rereadpt "$disk" 2>/dev/null || partx -d "$disk" 2>/dev/null || true
  partx -u "$disk" 2>/dev/null || true
  settle
}

settle() { ! command -v udevadm >/dev/null || udevadm settle --timeout=30 || true; }

# Mounts the file system labeled $1 at `mounted`. Only this disk is searched, since another may have the same labels.
mount_labeled() {
  lsblk -nrpo NAME,MAJ:MIN "$disk" >"$work/devices"
  while read -r device numbers; do
    # Not every rescue system runs udev.
    [ -b "$device" ] || mknod "$device" b "${numbers%:*}" "${numbers#*:}"
    [ "$(blkid -p -s LABEL -o value "$device")" = "$1" ] || continue
    mkdir "$mounted"
    mount "$device" "$mounted" || fail "cannot mount $device; does this rescue system have $(blkid -p -s TYPE -o value "$device")?"
    return
  done <"$work/devices"
  fail "the image has no file system labeled \`$1\`; is it $system?"
}
