#!/usr/bin/env bash
# Keeps the lock and the cache between runs, in a folder that actions/cache restores and saves.
#   locate  names the folder and its cache key, as the step's outputs
#   take    puts the last run's lock in the workspace, unless the committed lock has changed since
#   keep    copies the workspace's lock to the folder
set -euo pipefail
source "$GITHUB_ACTION_PATH/arguments.sh"

config=${FIXARCH_CONFIG:-} lock=${FIXARCH_LOCK:-} shard=${FIXARCH_SHARD:-} locked=${FIXARCH_LOCKED:-false}
previous=
for argument in ${arguments[@]+"${arguments[@]}"}; do
  [[ $previous != --config && $previous != -c && $previous != --lock && $previous != --shard || $argument == --* ]] ||
    argument=$previous=$argument
  case $argument in
    --config=* | -c=*) config=${argument#*=} ;;
    -c?*) config=${argument#-c} ;;
    --lock=*) lock=${argument#*=} ;;
    --shard=*) shard=${argument#*=} ;;
    --locked) locked=true ;;
    --locked=*) locked=${argument#*=} ;;
  esac
  previous=$argument
done
[[ $INPUT_COMMAND == import ]] || config=${config:-images.yaml}
if [[ -z $lock && -n $config && $config != - ]]; then
  [[ ${config##*/} == *.* ]] && lock=${config%.*}.lock || lock=$config.lock
fi
# A run that only reads the lock must see the one that was committed and reviewed.
[[ $INPUT_COMMAND == publish ]] || locked=false # prune --locked does write the lock
[[ $INPUT_COMMAND =~ ^(publish|import|prune|rollback)$ && $locked =~ ^(0|[fF]|false|False|FALSE)$ ]] || lock=

checksum() { if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi | cut -c1-32; }
id=$(printf '%s\n' "$config" "$lock" "$shard" | checksum)
dir=$RUNNER_TEMP/fixarch-state/$id
# committed has the checksum of the lock as this job found it. It is not in the folder, so it lasts for one job.
committed=$dir.committed

case $1 in
  locate)
    [[ ! $INPUT_COMMAND =~ ^(verify|export|merge)$ ]] || exit 0 # they read no cache and write no lock
    mkdir -p "$dir"
    # A cache entry is never replaced, so each save has a new key, and the newest with the prefix is restored.
    printf '%s\n' "dir=$dir" "prefix=fixarch-$id-" "key=fixarch-$id-$(date +%s)-$RANDOM$RANDOM" >>"$GITHUB_OUTPUT"
    if [[ ! -e $committed ]]; then
      if [[ -f $lock ]]; then checksum <"$lock"; else echo none; fi >"$committed"
      echo restore=true >>"$GITHUB_OUTPUT"
    fi
    ;;
  take)
    if [[ -n $lock && -f $dir/lock ]] && cmp -s "$committed" "$dir/committed"; then
      cp -- "$dir/lock" "$lock"
      echo "fixarch: going on from the lock that the last run left"
    fi
    ;;
  keep)
    if [[ -f $lock ]]; then
      cp -- "$lock" "$dir/lock"
      cp "$committed" "$dir/committed"
    fi
    ;;
esac
