# shellcheck shell=sh disable=SC2154 # common.sh sets the variables
# Getting an image, and making sure of it before the disk is touched.

# Saves the URL $1 as $work/$2.
download() {
  if command -v curl >/dev/null; then
    curl -gfsSL --proto-redir "=https,${1%%:*}" --retry 3 --connect-timeout 20 -y 60 -Y 100 -o "$work/$2" "$1"
  else
    need wget wget
    wget -q -T 60 -O "$work/$2" "$1"
  fi || fail "cannot download $1"
}

# Downloads the list of digests at $1 as $work/digests, and says how far that can be trusted.
download_digests() {
  case $1 in https://*) ;; *) say "warning: $1 is not HTTPS, so its digest shows damage but not forgery; add --sha256" ;; esac
  download "$1" digests
}

# Sets `digest` from the SHA-512 list at $1. A line of it names the image, or is a digest alone.
take_published_sha512() {
  download_digests "$1"
  digest=$(tr -d '\r*' <"$work/digests" |
    awk -v name="${image##*/}" 'length($1) == 128 && (NF == 1 || $2 == name) { print tolower($1); exit }')
  [ -n "$digest" ] || fail "$1 has no SHA-512 of ${image##*/}"
}

get_image() {
  case $image in
  *://*)
    say "Downloading $image"
    download "$image" image
    file=$work/image
    ;;
  *) file=$image && { [ -f "$file" ] || fail "there is no file $file"; } ;;
  esac
  found=$("sha$((${#digest} * 4))sum" <"$file")
  [ "${found%% *}" = "$digest" ] || fail "$image has the digest ${found%% *}, and should have $digest"
}

# The $2 bytes from offset $1 of standard input, in hexadecimal.
bytes_at() { od -An -tx1 -j "$1" -N "$2" 2>/dev/null | tr -d ' \n'; }

# Sets `unpacker`, a program that prints the disk image in `file`.
choose_unpacker() {
  case $(bytes_at 0 4 <"$file") in
  425a68*) unpacker=$(command -v lbzip2) || { need bzip2 bzip2 && unpacker=bzip2; } ;;
  fd377a58) need xz xz-utils && unpacker=xz ;;
  1f8b*) need gzip gzip && unpacker=gzip ;;
  514649fb)
    need qemu-img qemu-utils
    qemu-img convert -f qcow2 -O raw -- "$file" "$work/image.raw" || fail "cannot convert $image"
    file=$work/image.raw unpacker=
    ;;
  *) unpacker= ;;
  esac
}

# POSIX has no `pipefail`, so a failure leaves a file behind.
unpack() {
  if [ -n "$unpacker" ]; then "$unpacker" -dc; else cat; fi <"$file" || : >"$work/unpacking-failed"
}

check_image() {
  choose_unpacker
  say "Checking the image"
  # A boot sector, and a GPT if there is one.
  unpack 2>/dev/null | head -c 17408 >"$work/start"
  rm -f "$work/unpacking-failed"
  size=$(unpack | wc -c)
  [ ! -e "$work/unpacking-failed" ] || fail "cannot unpack $image"
  { [ "$(bytes_at 510 2 <"$work/start")" = 55aa ] && is_its_image; } || fail "$image is not a disk image of $system"
  room=$(blockdev --getsize64 "$disk")
  [ "$size" -le "$room" ] || fail "$disk holds $((room / 1048576)) MiB, and the image needs $(((size + 1048575) / 1048576))"
}

# A GPT keeps names in UTF-16.
has_partition_named() { tr -d '\000' <"$work/start" | grep -qaF "$1"; }
