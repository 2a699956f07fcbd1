package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
)

const containerdForKubelet = `version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "%s/pause:1"
restrict_oom_score_adj = true
disable_apparmor = true
containerd.snapshotter = "native"
cni.conf_dir = "/run/no-cni"
`

const kubeletSettings = `--- {apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration,
  cgroupDriver: cgroupfs, cgroupsPerQOS: false, enforceNodeAllocatable: [], failSwapOn: false, oomScoreAdj: 0,
  protectKernelDefaults: true, makeIPTablesUtilChains: false, resolvConf: "", maxPods: 200,
  imageGCHighThresholdPercent: 100, evictionHard: {nodefs.available: 1Mi}, registryPullQPS: 0, eventRecordQPS: 0}`

const kubeconfig = `--- {apiVersion: v1, kind: Config, current-context: test,
  clusters: [{name: test, cluster: {server: "https://%s", certificate-authority: ca.crt}}],
  users: [{name: test, user: {token: test}}], contexts: [{name: test, context: {cluster: test, user: test}}]}`

func testdata(name string) string { return filepath.Join(rig.Root(), "test/e2e/testdata", name) }

// node adds a real kubelet on containerd, called "node", to an API server. It has a network of its own, from which it
// reaches only that server and the world's registries. There is no CNI, so its pods need hostNetwork.
func (w *world) node(server apiServer) {
	w.Helper()
	w.needRoot()
	w.need(rig.Program("containerd"))
	debian := w.debian("amd64")
	pause := Image{Entry: amd64, Entrypoint: []string{"/bin/sleep", "86400"}, Layers: []Blob{Layer(debian.Shell()...)}}
	w.up.Push("pause:1", pause.Build())
	w.write("containerd.toml", fmt.Sprintf(containerdForKubelet, w.up.Host))
	w.write("kubelet.yaml", kubeletSettings)
	w.write("kubeconfig", fmt.Sprintf(kubeconfig, server.address))
	command := w.command(testdata("jail.sh"), testdata("kubelet.sh"), w.kubernetesTool("kubelet"))
	log := Must(os.Create(w.path("kubelet.log")))
	defer log.Close()
	command.Stdout, command.Stderr = log, log

	started, ended := make(chan error), make(chan struct{})
	go func() {
		defer close(ended)
		runtime.LockOSThread() // the thread has the namespace, and ends with this goroutine
		if err := syscall.Unshare(syscall.CLONE_NEWNET); err != nil {
			started <- err
			return
		}
		for _, address := range []string{server.address, w.up.Host, w.mirror.Host} {
			_, port, _ := net.SplitHostPort(address)
			listener := Must(net.Listen("tcp4", ":"+port))
			defer func() { _ = listener.Close() }()
			go forward(listener, address)
		}
		started <- command.Start()
		_ = command.Wait()
	}()
	w.need("", <-started)
	w.Cleanup(func() {
		_ = command.Process.Signal(syscall.SIGTERM)
		<-ended
	})
	for deadline := time.Now().Add(3 * time.Minute); ; time.Sleep(200 * time.Millisecond) {
		if status, _ := server.call(http.MethodGet, "/api/v1/nodes/node", ""); status == http.StatusOK {
			return
		}
		select {
		case <-ended:
			deadline = time.Time{}
		default:
		}
		if time.Now().After(deadline) {
			w.Fatalf("the kubelet did not register:\n%s", w.read("kubelet.log"))
		}
	}
}

// forward passes a listener's connections on to an address of the machine's own loopback.
func forward(listener net.Listener, address string) {
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	for {
		inner, err := listener.Accept()
		if err != nil {
			return
		}
		outer, err := net.Dial("tcp", address)
		if err != nil {
			_ = inner.Close()
			continue
		}
		go pass(inner, outer)
		go pass(outer, inner)
	}
}

func (w *world) kubectl(args ...string) string {
	w.Helper()
	kubectl := w.need(rig.Installed("kubectl", "bin", "kubectl"))
	return strings.TrimSpace(w.exec(0, kubectl, append([]string{"--kubeconfig", "kubeconfig"}, args...)...).stdout)
}
