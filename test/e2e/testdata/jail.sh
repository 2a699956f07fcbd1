#!/usr/bin/env bash
# Runs a command as the first process of a node, until it is told to end. Its caller has made a network namespace. This
# adds the other namespaces and a cgroup, so that the machine stays as it was, and writes to node.pid the id of a process
# whose namespaces nsenter can join. Usage: jail.sh COMMAND...
set -euo pipefail
command=("$@")

is_cgroup_v2() { [[ $(wc -l </proc/self/cgroup) == 1 ]]; }

# own_cgroups lists a new folder for each hierarchy.
own_cgroups() {
  if is_cgroup_v2; then
    echo "/sys/fs/cgroup/node-$$"
    return
  fi
  while IFS=: read -r _ controllers place; do
    controllers=${controllers#name=}
    echo "/sys/fs/cgroup/${controllers:-unified}${place%/}/node-$$"
  done </proc/self/cgroup
}

remove_cgroups() {
  for _ in {1..100}; do
    find "${cgroups[@]}" -depth -type d -delete 2>/dev/null || true
    [[ -n $(ls -d "${cgroups[@]}" 2>/dev/null) ]] || return 0
    sleep 0.1
  done
}

enter() {
  for cgroup in "${cgroups[@]}"; do
    if [[ $cgroup == */cpuset/* ]]; then
      cat "$cgroup/../cpuset.cpus" >"$cgroup/cpuset.cpus"
      cat "$cgroup/../cpuset.mems" >"$cgroup/cpuset.mems"
    fi
    echo "$BASHPID" >"$cgroup/cgroup.procs"
  done
  exec unshare --mount --uts --ipc --cgroup --pid --mount-proc --fork --kill-child "$0" "${command[@]}"
}

outside() {
  mapfile -t cgroups < <(own_cgroups)
  trap remove_cgroups EXIT
  mkdir "${cgroups[@]}"
  enter &
  echo $! >node.pid
  # The namespace's first process ends with unshare, and all others with that one.
  trap 'kill -KILL $!' TERM INT
  wait || wait
}

mount_cgroups() {
  if is_cgroup_v2; then
    mount -t cgroup2 none /sys/fs/cgroup
    # Only a cgroup without processes can hand controllers down.
    mkdir /sys/fs/cgroup/daemons
    echo 1 >/sys/fs/cgroup/daemons/cgroup.procs
    sed 's/\</+/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
    return
  fi
  mount -t tmpfs none /sys/fs/cgroup
  while IFS=: read -r _ controllers _; do
    [[ -n $controllers ]] || continue
    mkdir "/sys/fs/cgroup/${controllers#name=}"
    mount -t cgroup -o "${controllers/#name=/none,name=}" none "/sys/fs/cgroup/${controllers#name=}"
  done </proc/self/cgroup
}

inside() {
  hostname node
  ip link set lo up
  mount -t sysfs none /sys
  mount -o remount,bind,ro /sys
  mount_cgroups
  for folder in /run /var/lib /var/log /opt /usr/libexec; do
    mount -t tmpfs none "$folder"
  done
  # Only the settings of the network are the node's own.
  mount --bind /proc/sys/net /proc/sys/net
  mount --rbind /proc/sys /proc/sys
  mount -o remount,bind,ro /proc/sys
  # The kubelet insists on these values of the whole machine, so it is shown copies.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    copy=$(mktemp -p /run)
    echo "${setting#*=}" >"$copy"
    mount --bind "$copy" "/proc/sys/${setting%=*}"
  done
  mount --make-rshared /
  exec "${command[@]}"
}

if (($$ == 1)); then inside; else outside; fi
