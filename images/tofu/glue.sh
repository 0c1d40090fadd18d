#!/bin/sh
# What OpenTofu and Pulumi ask of muster: `sh glue.sh STEP`, with one JSON object in MUSTER_REQUEST
# or on standard input. Steps that answer print a JSON object of strings. Needs muster and jq.
#
# `cluster` and `created` together name a cluster, since a name alone may mean another one on
# another coordinator, or at another time.
# shellcheck disable=SC2016 # `$name` in single quotes is jq's
set -eu

CONTROLLER='.role != "worker"'

say() { printf 'muster: %s\n' "$*" >&2; }

fail() {
  say "$*"
  exit 1
}

# sift JSON FILTER: the filter also sees the request, as $asked.
sift() { printf '%s\n%s' "$request" "$1" | jq -rn "input as \$asked | input | $2"; }

on_spec() { eval "muster \"\$@\" $set_flags --file=\"\$spec\""; }

# look [FILTER]: sets $status to that of the cluster with this name, or to nothing.
look() {
  status=
  [ -z "${MUSTER_COORDINATOR_IS_GONE:-}" ] || return 0
  clusters=$(muster get clusters -o json) ||
    fail "to destroy a cluster whose coordinator is lost for good, set MUSTER_COORDINATOR_IS_GONE=1"
  status=$(sift "$clusters" ".[] | select(.name == \$asked.cluster and (${1:-true}))")
}

exists() {
  look '.createdAt == $asked.created'
  [ -n "$status" ]
}

need_cluster() {
  exists || fail "this coordinator does not have the cluster $cluster that was made at $created"
}

list() { muster get "$1" --cluster="$cluster" -o json; }

# Says what is waited for when that is news, and fails once the time is up.
pause() {
  [ "$(date +%s)" -lt "$deadline" ] || fail "gave up after $minutes minutes: $1"
  [ "$1" = "${said:-}" ] || say "waiting: $1"
  said=$1
  sleep 1
}

# {spec, set} or {cluster, pools} -> {json}: name, distro, digest, pools and ports.
#
# A cluster that is gone has no distro, and otherwise just enough for its machines to be destroyed.
step_outline() {
  if [ -n "$spec" ]; then
    outline=$(on_spec validate -o json)
    ports=$(on_spec ports -o json)
  else
    look
    outline=$(sift "${status:-null}" '{name: $asked.cluster, distro, digest: "",
      pools: (.pools // [{name: $asked.pools[], role: "worker"}] | map({name, role, count}))}')
    ports='[]'
    [ -z "$status" ] || ports=$(muster ports -o json -- "$cluster")
  fi
  sift "[$outline, $ports]" '{json: (.[0] + {ports: .[1]} | tojson)}'
}

# {cluster, spec, set}. It never takes over a cluster, which a destroy would then delete.
step_create() {
  look
  [ -z "$status" ] || fail "the coordinator already has a cluster $cluster. Give yours another \`name\`," \
    "add machines to that one with \`join\`, or end it with \`muster delete $cluster\`"
  on_spec apply --if-revision=0
}

# {cluster, days?} -> {created, endpoint, controllers, period}, all empty if there is no such cluster.
# `period` rises whenever half of a kubeconfig's `days` has passed.
step_find() {
  look
  sift "${status:-null}" "{created: .createdAt, endpoint,
    period: (if . and \$asked.days then (now - (.createdAt[:19] + \"Z\" | fromdate)) / (\$asked.days * 43200)
      | [floor, 0] | max else null end),
    controllers: ([.pools[]? | select($CONTROLLER) | .enrolled] | add)} | map_values(. // \"\" | tostring)"
}

# {cluster, created, spec, set}. The state's lock stands in for the CLI's memory of revisions.
step_apply() {
  need_cluster
  on_spec apply --overwrite
}

# {cluster, created, pool, platform, name?, vars?, format?, merge?} -> {userData}
#
# A replacement is planned while the machine that it succeeds is still a node. So once a name's token
# is spent, this gives the next one, which admits nobody while the name is in use.
step_user_data() {
  exists || { echo '{"userData": ""}' && return; }
  eval "set -- $user_data_flags"
  if [ -n "$name" ]; then
    tokens=$(list tokens)
    spent=$(sift "$tokens" 'map(select(.name == $asked.name and .uses > 0)) | length')
    set -- "$@" "--var=muster_generation=$((spent + 1))"
  fi
  muster user-data -o json "$@" -- "$cluster/$pool"
}

# {cluster, created, name}: for a machine that gets no successor.
step_revoke() {
  exists || return 0
  tokens=$(list tokens) || { ! exists && return; }
  for id in $(sift "$tokens" '.[] | select(.name == $asked.name and .state == "active") | .id'); do
    muster token revoke "$id" || ! exists
  done
}

# {protected}: the pools that must not be destroyed.
step_guard() {
  [ -z "$protected" ] || fail "delete_protection is on for $protected; turn it off and apply first"
}

# {cluster, created, protected}
step_delete() {
  step_guard
  if exists; then muster delete --yes -- "$cluster"; else say "$cluster is not on this coordinator"; fi
}

# The coordinator keeps the quorum. This also keeps it from being one failure away for longer than
# it must: a controller that serves leaves only while every other seat has one that does.
controller_may_leave() {
  obstacle="another controller is being removed"
  mkdir "$lock" 2>/dev/null || return 1
  trap 'rmdir "$lock"' EXIT
  # Read again, now that no other removal can begin.
  exists && nodes=$(list nodes) || return 0
  obstacle=$(sift "[$status, $nodes]" "([.[0].pools[] | select($CONTROLLER) | .expected] | add) as \$seats
    | [.[1][] | select($CONTROLLER and .state == \"ready\") | .name]
    | select(any(. == \$asked.name) and length < \$seats)
    | \"controllers leave one at a time, and only \(length) of \(\$seats) are ready\"")
  [ -n "$obstacle" ] || return 0
  trap - EXIT
  rmdir "$lock"
  return 1
}

# {cluster, created, name, protected, minutes}: drains the node and frees its seat.
step_remove() {
  case " ${MUSTER_FORCE:-} " in
    *" $name "*) set -- --force ;;
    *) step_guard ;;
  esac
  lock=${TMPDIR:-/tmp}/muster-$cluster-$PPID.lock
  while exists; do
    nodes=$(list nodes) || { ! exists && return; }
    node=$(sift "$nodes" '.[] | select(.name == $asked.name)')
    [ -n "$node" ] || return 0
    if [ "$(sift "$node" "$CONTROLLER")" = true ] && ! controller_may_leave; then
      pause "$name stays: $obstacle"
      continue
    fi
    ! muster node remove --yes --timeout="${minutes}m" "$@" -- "$cluster/$name" || return 0
    # When everything is destroyed, the cluster is being deleted beside this.
    for _ in 1 2 3 4 5 6 7 8 9 10; do
      exists || return 0
      sleep 1
    done
    fail "$name keeps its seat and its machine. MUSTER_FORCE=$name overrides a drain, but never the quorum"
  done
}

# {cluster, created, minutes, whole, names, least}: waits for the whole cluster if asked to, then for
# these nodes, and for at least so many in each of these pools.
step_wait() {
  need_cluster
  [ -z "$whole" ] || muster wait --timeout="${minutes}m" -- "$cluster"
  while :; do
    nodes=$(list nodes) || { pause "the coordinator does not answer" && continue; }
    missing=$(sift "$nodes" '. as $nodes | def done: .disabled or (.state == "ready" and .upToDate);
      (($asked.names // [])[] as $name | $nodes | map(select(.name == $name))[0]
        | if . == null then "\($name) has not enrolled; see its console and `muster get nodes`"
          elif done then empty
          elif .state == "ready" then "\($name) has yet to take up the spec; see `muster rollout status`"
          else "\($name) is \(.state): \([.reason, .fix // empty] | join("; "))" end),
      ($asked.least // {} | to_entries[] as {key: $pool, value: $least}
        | $nodes | map(select(.pool == $pool and done)) | length | select(. < $least)
        | "\($pool) has \(.) of \($least) nodes ready")')
    [ -n "$missing" ] || return 0
    pause "$missing"
  done
}

# {cluster, created, days} -> {kubeconfig}
step_kubeconfig() {
  exists || { echo '{"kubeconfig": ""}' && return; }
  kubeconfig=$(muster kubeconfig --expires="${days}d" -- "$cluster")
  printf '%s\n' "$kubeconfig" | jq -Rs '{kubeconfig: .}'
}

for program in muster jq; do
  command -v "$program" >/dev/null || fail "this needs \`$program\` on PATH"
done
# OpenTofu's `external` passes only strings, so there the object comes as text under `request`.
# One jq reads it all, since each start is slow. @sh quotes every value, and each flag once more.
fields=$(printf %s "${MUSTER_REQUEST:-$(cat)}" | jq -re '
  def flags($flag): . // {} | to_entries | map("\($flag)\(.key)=\(.value)");
  if .request then .request | fromjson else . end
  | {request: tojson, cluster, created, spec, pool, name, whole, days, minutes: (.minutes // 15),
    protected: (.protected // [] | join(", ")),
    set_flags: (.set | flags("--set=") | @sh),
    user_data_flags: (({name, format, merge, platform} | with_entries(select(.value)) | flags("--"))
      + (.vars | flags("--var=")) | @sh)}
  | to_entries[] | "\(.key)=\(.value // "" | tostring | @sh)"') || fields=
request='' cluster='' created='' spec='' pool='' name='' whole='' days='' minutes=''
protected='' set_flags='' user_data_flags=''
eval "$fields"
[ -n "$request" ] || fail "expected a JSON object in MUSTER_REQUEST or on standard input"
deadline=$(($(date +%s) + minutes * 60))
trap 'exit 1' INT TERM

case ${1:-} in
  outline | create | find | apply | revoke | guard | delete | remove | wait | kubeconfig) "step_$1" ;;
  user-data) step_user_data ;;
  *) fail "unknown step \`${1:-}\`; this file describes each" ;;
esac
