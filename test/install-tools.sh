#!/usr/bin/env bash
# Installs what the end-to-end tests and the benchmark use beyond Go: system
# packages, and under .tools the judges and real executables. It needs root on
# an amd64 Debian or Ubuntu, and micromamba. Finished parts are not done again.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=$PWD/.tools
mkdir -p "$tools"

need_packages() {
  local missing=()
  while (($#)); do
    command -v "$1" >/dev/null || missing+=("$2")
    shift 2
  done
  ((${#missing[@]})) || return 0
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# once NAME COMMAND... fills $into, which becomes .tools/NAME when it is whole.
once() {
  local done=$tools/$1
  shift
  [[ -d $done ]] && return 0
  echo "installing $done"
  into=$done.part
  rm -rf "$into"
  mkdir -p "$into"
  "$@"
  mv "$into" "$done"
}

# apt_for runs apt-get for another architecture, with lists of its own and nothing installed.
apt_for() {
  local arch=$1 state=$tools/apt/$1
  shift
  local options=(-qq -o "APT::Architecture=$arch" -o "APT::Architectures::=$arch" -o APT::Sandbox::User=root
    -o "Dir::State::Lists=$state/lists" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state/cache" -o Debug::NoLocking=1)
  if [[ ! -f $state/updated ]]; then
    mkdir -p "$state/lists/partial" "$state/cache/archives/partial"
    touch "$state/status"
    apt-get "${options[@]}" update
    touch "$state/updated"
  fi
  apt-get "${options[@]}" "$@"
}

unpack_all() {
  for package in "$1"/*.deb; do
    dpkg-deb -x "$package" "$into"
    rm "$package"
  done
  rm -rf "$into/usr/share/doc" "$into/usr/share/man"
}

packages() {
  (cd "$into" && apt_for "$1" download "${@:2}")
  unpack_all "$into"
}

packages_with_dependencies() {
  apt_for "$1" install -y --download-only --no-install-recommends "${@:2}" >/dev/null
  unpack_all "$tools/apt/$1/cache/archives"
}

root_file_system() {
  local source proxy=
  # shellcheck disable=SC2016 # apt fills these in
  source=$(apt_for amd64 indextargets --format '$(RELEASE) $(REPO_URI)' 'Identifier: Packages' | grep -v -- '^[^ ]*-' | sed -n 1p)
  eval "$(apt-config shell proxy Acquire::http::Proxy)"
  http_proxy=${proxy:-${http_proxy:-}} debootstrap --variant=minbase "${@:2}" --arch="$1" "${source% *}" "$into" "${source#* }" >/dev/null
  rm -rf "$into/var/cache/apt" "$into/var/lib/apt/lists"
}

# services_root adds real servers to a copy of a debootstrap root. They are unpacked and not configured, which
# takes no emulation; only ldconfig runs, since the loader reads what it writes.
services_root() {
  local arch=$1 emulator=$2 downloads=$into/downloads
  cp -a "$tools/root-$arch/." "$into"
  mkdir -p "$downloads/partial"
  apt_for "$arch" -o "Dir::Cache::Archives=$downloads" install -y --download-only --no-install-recommends \
    nginx postgresql redis-server python3 nodejs default-jre-headless >/dev/null
  for package in "$downloads"/*.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$into"
  done
  rm -rf "$downloads" "$into"/usr/share/{doc,man,locale} "${into:?}"/{dev,proc}
  $emulator "$into/sbin/ldconfig" -r "$into"
}

conda_environment() {
  rmdir "$into"
  micromamba create -q -y -p "$into" --relocate-prefix /opt/conda --always-copy -c conda-forge "$@" >/dev/null
}

node_project() {
  echo '{"private": true}' >"$into/package.json"
  (cd "$into" && npm install --silent --ignore-scripts --no-audit --no-fund leveldown@6.1.1 bufferutil@4.0.9 bcrypt@6.0.0 ajv@8.17.1)
}

# go_program installs a program as its users would, and keeps its modules, which a test serves as a proxy.
go_program() {
  CGO_ENABLED=0 GOFLAGS=-modcacherw GOBIN=$into/bin GOMODCACHE=$into/modules go install -trimpath "$1"
}

need_packages gcc gcc git git openssl openssl qemu-aarch64-static qemu-user-static runc runc ctr containerd podman podman \
  debootstrap debootstrap chromium chromium npm npm script bsdutils systemctl systemd ip iproute2 \
  /usr/lib/cni/ptp containernetworking-plugins

if [[ ! -f $tools/conda/complete ]]; then
  command -v micromamba >/dev/null || { echo "install micromamba, which fetches the judges from conda-forge" >&2; exit 1; }
  rm -rf "$tools/conda"
  micromamba create -q -y -p "$tools/conda" -c conda-forge cosign=3.0.4 skopeo=1.22 crane kubernetes-node=1.34.3 \
    actionlint goreleaser vault=1.21.4 coredns=1.8.4 >/dev/null
  touch "$tools/conda/complete"
fi

for arch in amd64 arm64 armhf ppc64el s390x; do
  once "debian-$arch" packages "$arch" etcd-server etcd-client busybox-static tini dash libc6
done
once gcc packages_with_dependencies amd64 gcc libc6-dev gcc-aarch64-linux-gnu libc6-dev-arm64-cross
once root-amd64 root_file_system amd64
once root-arm64 root_file_system arm64 --foreign
once node-amd64 packages amd64 nodejs
once node-arm64 packages arm64 nodejs
once node-project node_project
once regctl go_program github.com/regclient/regclient/cmd/regctl@v0.12.0
once services-amd64 services_root amd64 env
once services-arm64 services_root arm64 qemu-aarch64-static
once conda-python conda_environment python=3.12 numpy=2 curl=8
once old-glibc conda_environment sysroot_linux-64=2.17
once musl packages amd64 musl musl-dev
once prometheus packages amd64 prometheus prometheus-node-exporter

# Two versions of Helm need two folders.
conda_programs() {
  rmdir "$into"
  micromamba create -q -y -p "$into" -c conda-forge "$@" >/dev/null
}
once kubernetes conda_programs kubernetes-server=1.34.3 kubernetes-helm=4.2 kustomize=5.8 kyverno-cli=1.17.1
once kubectl conda_programs kubernetes-client=1.34.3
once helm3 conda_programs kubernetes-helm=3.19

# Two more registries. Debian's is only unpacked, so no service starts.
once gitea conda_programs gitea=1.25.5
once distribution-2 packages amd64 docker-registry
