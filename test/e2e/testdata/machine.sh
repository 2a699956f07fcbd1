#!/usr/bin/env bash
# For jail.sh: boots systemd as a machine on which the packages of containerd, the kubelet and kubeadm have just been
# installed. It has no image and reaches no other machine. In the working folder, "bin" becomes /usr/local/bin, "srv"
# becomes /srv, and "log" gets each service's output.
set -euo pipefail
work=$PWD

mkdir -p log /run/etc/{upper,work}
mount -t overlay -o lowerdir=/etc,upperdir=/run/etc/upper,workdir=/run/etc/work none /etc
mount --bind bin /usr/local/bin
mount --bind srv /srv
mount --bind log /var/log
touch log/systemd.log
[[ ! -e /dev/console ]] || mount --bind log/systemd.log /dev/console
# None of the real machine's services may start.
for folder in /etc/systemd /lib/systemd/system /lib/systemd/system-generators /usr/local/lib; do
  mount -t tmpfs none "$folder"
done

# kubeadm wants a default route, which here leads nowhere.
ip link add eth0 type veth peer name eth1
ip address add 10.99.0.1/24 dev eth0
ip link set eth0 up
ip link set eth1 up
ip route add default dev eth0
echo 1 >/proc/sys/net/ipv4/ip_forward

put() {
  mkdir -p "$(dirname "$1")"
  rm -f "$1"
  cat >"$1"
}

put /etc/hosts <<<$'127.0.0.1 localhost\n10.99.0.1 node registry.site.example'
put /etc/resolv.conf <<<'nameserver 10.99.0.1'
rm -rf /etc/cni /etc/containerd /etc/kubernetes
put /etc/cni/net.d/10-node.conflist <<'END'
{"cniVersion": "0.4.0", "name": "node", "plugins": [
  {"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.88.0.0/24"}}]}
END
mkdir /opt/cni
ln -s /usr/lib/cni /opt/cni/bin

units=/lib/systemd/system
for target in sysinit basic shutdown multi-user; do
  put "$units/$target.target" <<<$'[Unit]\nDefaultDependencies=no'
done
put $units/default.target <<<$'[Unit]\nWants=containerd.service'
put $units/service.d/log.conf <<<$'[Service]\nStandardOutput=append:/var/log/%N.log'

# A build machine may not lower a process's OOM score, so containerd gets its config with one more line.
put /run/containerd-config <<'END'
section='[plugins."io.containerd.grpc.v1.cri"]'
{ cat /etc/containerd/config.toml 2>/dev/null || printf 'version = 2\n%s\n' "$section"; } |
  section=$section awk '{ print } $1 == ENVIRON["section"] { print "restrict_oom_score_adj = true" }' >/run/containerd.toml
END
put $units/containerd.service <<END
[Service]
Type=notify
ExecStartPre=/bin/sh /run/containerd-config
ExecStart=$(command -v containerd) --config /run/containerd.toml
Delegate=yes
KillMode=process
END
put $units/kubelet.service <<'END'
[Service]
ExecStart=/usr/local/bin/kubelet --config /var/lib/kubelet/config.yaml --config-dir /etc/kubelet.d \
  --kubeconfig /etc/kubernetes/kubelet.conf
Restart=always
RestartSec=1
END
put /etc/kubelet.d/machine.conf <<'END'
--- {apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration,
  cgroupDriver: cgroupfs, cgroupsPerQOS: false, enforceNodeAllocatable: [], failSwapOn: false, oomScoreAdj: 0,
  protectKernelDefaults: true, makeIPTablesUtilChains: false,
  imageGCHighThresholdPercent: 100, evictionHard: {nodefs.available: 1Mi}}
END

exec env -i container=test /lib/systemd/systemd --system --log-target=console --show-status=no >>"$work/log/systemd.log" 2>&1
