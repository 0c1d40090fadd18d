# shellcheck shell=sh
# What flatcar.sh, fcos.sh and alpine.sh share. Each sets `system` and `default_mirror`, defines these, and calls `main`:
#   find_release     sets `image` to a URL, and `digest` unless it is set
#   take_user_data   checks `user_data`, and copies it to $work/user-data
#   is_its_image     says whether $work/start, an image's first sectors, could be this system's
#   configure        runs once the image is on the disk

: "${system:?run flatcar.sh, fcos.sh or alpine.sh}"

usage() {
  cat <<END
Writes $system to a disk, from a rescue system. All that is on the disk is lost.

usage: sh $0 --disk DEVICE [--user-data FILE] [--platform hetzner] [OPTION...]

  --disk DEVICE       a whole disk, such as /dev/sda
  --user-data FILE    from \`muster user-data\`; it is written to the disk
  --platform hetzner  the machine asks Hetzner for its user-data; alone, this suits a snapshot
  --version VERSION   instead of the current stable release
  --mirror URL        instead of ${default_mirror:?}
  --image FILE|URL    this image instead of a release; it needs --sha256
  --sha256 HEX        the digest of the image's file, instead of the published one
  --yes               do not ask
END
}

say() { printf '%s\n' "$*" >&2; }
fail() { say "error: $*"; exit 1; }
lowercase() { printf %s "$1" | tr '[:upper:]' '[:lower:]'; }
need() { command -v "$1" >/dev/null || fail "$1 is needed; install the package $2"; }

read_options() {
  disk='' user_data='' platform='' version='' mirror='' image='' digest='' yes=''
  while [ $# -gt 0 ]; do
    case $1 in
    -h | --help) usage && exit ;;
    -y | --yes) yes=1 && shift && continue ;;
    --*=*) option=${1%%=*} value=${1#*=} && shift ;;
    *) option=$1 value=${2-} && shift $(($# > 1 ? 2 : 1)) ;;
    esac
    case $option in
    --disk) disk=$value ;;
    --user-data) user_data=$value ;;
    --platform) platform=$(lowercase "$value") ;;
    --version) version=${value#v} ;;
    --mirror) mirror=${value%/} ;;
    --image) image=$value ;;
    --sha256) digest=$(lowercase "$value") && digest=${digest#sha256:} ;;
    *) fail "unknown option $option; see --help" ;;
    esac
    case $value in '' | --*) fail "$option needs a value" ;; esac
  done
}

check_options() {
  [ -n "$disk" ] || fail "name the disk with --disk; \`lsblk\` lists them, and --help the options"
  [ -n "$user_data$platform" ] || fail "the machine would get no user-data; add --user-data FILE or --platform hetzner"
  [ "${platform:-hetzner}" = hetzner ] || fail "--platform knows only hetzner; elsewhere, use --user-data"
  [ -z "$image" ] || [ -z "$version$mirror" ] || fail "--image does not go with --version or --mirror"
  [ -z "$image" ] || [ -n "$digest" ] || fail "--image needs --sha256, with the digest that its publisher gives"
  [ -z "$digest" ] || printf '%s\n' "$digest" | grep -qx '[0-9a-f]\{64\}' || fail "--sha256 takes 64 hexadecimal digits"
  case $version in *[!0-9.]*) fail "--version takes a release's number, of digits and dots" ;; esac
  mirror=${mirror:-$default_mirror}
}

# Copies the text file $1 to $work/$2, without what Windows adds.
take_text() {
  [ -f "$1" ] || fail "there is no file $1"
  [ "$(tr -cd '\000' <"$1" | wc -c)" -eq 0 ] || fail "$1 is not UTF-8 text"
  sed "1s/^$(printf '\357\273\277')//; s/$(printf '\r')\$//" <"$1" >"$work/$2"
}

take_ignition() {
  take_text "$user_data" user-data
  tr -d '[:space:]' <"$work/user-data" | grep '^{.*}$' | grep -q '"ignition":{' ||
    fail "$user_data is not a whole Ignition config; make one with \`muster user-data --format ignition\`"
}

clean_up() {
  status=$?
  # Never delete through a mount.
  if ! mountpoint -q "$mounted" || umount "$mounted"; then rm -rf "$work"; fi
  [ "$status" = 0 ] || say "$disk $state_of_disk"
}

main() {
  read_options "$@"
  check_options
  [ "$(id -u)" = 0 ] || fail "run this as root"
  for tool in blkid blockdev lsblk mountpoint partx wipefs; do need "$tool" util-linux; done
  case $(uname -m) in x86_64 | aarch64) ;; *) fail "$system has no image for $(uname -m)" ;; esac
  umask 077
  work=$(mktemp -d)
  mounted=$work/mounted state_of_disk="was not changed."
  trap clean_up EXIT
  trap 'exit 1' HUP INT TERM

  [ -z "$user_data" ] || take_user_data
  check_disk
  [ -n "$yes" ] || [ -t 0 ] || fail "this erases $disk; add --yes to go ahead"
  [ -n "$image" ] || find_release
  get_image
  check_image
  [ -n "$yes" ] || confirm
  # Again, since downloading and asking take time.
  check_disk

  state_of_disk="is only partly written, and is not fit to boot. Run this again."
  write_disk
  configure
  umount "$mounted"
  sync
  say "$system is on $disk. Reboot, or power off and take a snapshot."
}

LC_ALL=C PATH=$PATH:/usr/sbin:/sbin
export LC_ALL
# shellcheck source=images/rescue/image.sh
. "$(dirname "$0")/image.sh"
# shellcheck source=images/rescue/disk.sh
. "$(dirname "$0")/disk.sh"
