#!/bin/sh
# Runs `talosctl bootstrap` on $ADDRESS if muster says that it is due, and waits for $CLUSTER.
# It is safe to run again.
set -eu

# Fails now if talosctl or $TALOSCONFIG is missing, and not after the wait.
talosctl config info >/dev/null

due=$(muster wait --until-bootstrap --timeout=15m -- "$CLUSTER")
deadline=$(($(date +%s) + 300))
# The port opens before Talos has set its clock and is ready to be bootstrapped.
while [ -n "$due" ] && ! said=$(talosctl bootstrap --nodes "$ADDRESS" --endpoints "$ADDRESS" 2>&1); do
  printf '%s\n' "$said" >&2
  # An earlier try got through, and its answer was lost.
  case $said in *AlreadyExists*) break ;; esac
  [ "$(date +%s)" -lt "$deadline" ] || exit 1
  sleep 2
done

muster wait --timeout=15m -- "$CLUSTER"
