#!/usr/bin/env bash
# For jail.sh: runs containerd and a kubelet from containerd.toml, kubelet.yaml and kubeconfig in the working folder.
# Usage: kubelet.sh KUBELET
set -euo pipefail
ip address add 10.99.0.1/32 dev lo
containerd --config containerd.toml >containerd.log 2>&1 &
until [[ -S /run/containerd/containerd.sock ]]; do sleep 0.1; done
"$1" --config kubelet.yaml --kubeconfig kubeconfig --node-ip 10.99.0.1 &
wait -n
