package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
)

func projectFile(name string) string {
	return string(Must(os.ReadFile(filepath.Join(rig.Root(), name))))
}

func codeBlocks(page, language string) (all []string) {
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```$").FindAllStringSubmatch(page, -1) {
		all = append(all, match[1])
	}
	return all
}

// pushControlPlane gives upstream what kubeadm lists. Each of etcd's two images has the other's platform, in both its
// config and the manifest list.
func (w *world) pushControlPlane() (etcdName string, etcd Manifest) {
	debian := w.debian("amd64")
	base := Layer(append(Tree(w.need(rig.Installed("debian-amd64", "lib")), "lib"), Symlink("lib64", "lib/x86_64-linux-gnu"))...)
	imageOf := func(platform, name, program string) Manifest {
		layer := PlainLayer(Program("usr/local/bin/"+name, Must(os.ReadFile(program))))
		return Image{Entry: platform, OCI: true, Cmd: []string{name}, Layers: []Blob{base, layer}}.Build()
	}
	for _, name := range w.kubeadmImages("--kubernetes-version", kubeadmVersion) {
		name = strings.TrimPrefix(name, "registry.k8s.io/")
		switch repository, _, _ := strings.Cut(name, ":"); repository {
		case "etcd":
			forArm64 := w.debianEtcd("arm64", amd64)
			forArm64.Entry, forArm64.OCI = amd64, true
			etcdName, etcd = name, w.up.Push(name, List(imageOf(arm64, "etcd", Must(rig.GoTool("etcd"))), forArm64.Build()))
		case "kube-apiserver", "kube-controller-manager", "kube-scheduler":
			w.up.Push(name, List(imageOf(amd64, repository, w.kubernetesTool(repository)), right(arm64)))
		default:
			// The real kube-proxy would change settings of the whole machine.
			idle := Image{Entry: amd64, Entrypoint: []string{"/bin/sleep", "86400"}, Layers: []Blob{Layer(debian.Shell()...)}}
			w.up.Push(name, List(idle.Build(), right(arm64)))
		}
	}
	return etcdName, etcd
}

// machine boots testdata/machine.sh with fixarch on it, and gives a way to run a script there, in /srv/fixarch.
func (w *world) machine() (try func(script string) result) {
	w.Helper()
	w.needRoot()
	for _, program := range []string{"containerd", "systemctl", "ip"} {
		w.need(rig.Program(program))
	}
	w.write("bin/fixarch", string(Must(os.ReadFile(fixarch()))))
	Check(os.Symlink(w.kubernetesTool("kubelet"), w.path("bin/kubelet")))
	Check(os.Symlink(w.need(rig.Installed("kubectl", "bin", "kubectl")), w.path("bin/kubectl")))
	// A build machine need not have the kernel, the cores or the memory that kubeadm asks for.
	w.write("bin/kubeadm", fmt.Sprintf("#!/bin/sh\n[ $1 != init ] || set -- \"$@\" %s\nexec %s \"$@\"\n",
		"--ignore-preflight-errors=SystemVerification,NumCPU,Mem", w.need(rig.Installed("conda", "bin", "kubeadm"))))
	for _, folder := range []string{"bin", "srv", "srv/fixarch"} {
		Check(os.Chmod(w.path(folder), 0o755))
	}

	command := w.command(testdata("jail.sh"), testdata("machine.sh"))
	command.SysProcAttr.Cloneflags = syscall.CLONE_NEWNET
	log := Must(os.Create(w.path("machine.log")))
	defer log.Close()
	command.Stdout, command.Stderr = log, log
	w.need("", command.Start())
	w.Cleanup(func() {
		_ = command.Process.Signal(syscall.SIGTERM)
		_ = command.Wait()
		if w.Failed() {
			w.Log(w.try("sh", "-c", "tail -n 25 machine.log log/*.log log/pods/*/*/*.log"))
		}
	})
	w.eventually("containerd starts on the machine", func() bool { return w.exists("log/containerd.log") })
	pid := strings.TrimSpace(w.read("node.pid"))
	return func(script string) result {
		const onlyInside = "test -f /run/containerd-config\n" // the machine may have ended, and its id be another's
		return w.try("nsenter", "--target", pid, "--mount", "--uts", "--ipc", "--net", "--pid=/proc/"+pid+"/ns/pid_for_children",
			"env", "-i", "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/run", "KUBECONFIG=/etc/kubernetes/admin.conf",
			"sh", "-ec", onlyInside+"cd /srv/fixarch\n"+script)
	}
}

// TestAClusterBootsFromOneArchive runs the very lines of the guide.
func TestAClusterBootsFromOneArchive(t *testing.T) {
	w := newWorld(t)
	w.needRoot()
	_, guide, _ := strings.Cut(projectFile("docs/guides/air-gap.md"), "## The first boot")
	steps := codeBlocks(guide, "sh")
	outside, firstBoot, forGood := steps[0], steps[1], steps[2]
	if commands := strings.Count(firstBoot, "\n") - strings.Count(firstBoot, "\\\n"); commands > 6 {
		t.Errorf("the first boot takes %d commands", commands)
	}

	etcdName, faultyEtcd := w.pushControlPlane()
	w.setenv("PATH="+filepath.Dir(fixarch())+":"+os.Getenv("PATH"), "FIXARCH_UPSTREAM="+w.up.Host)
	exported := w.exec(0, "sh", "-ec", outside)
	w.has(exported, "relabelled")
	w.up.Close()
	Check(os.MkdirAll(w.path("srv/fixarch"), 0o755))
	Check(os.Rename(w.path("mirror.tar"), w.path("srv/fixarch/mirror.tar")))
	Check(os.RemoveAll(w.path("mirror")))

	try := w.machine()
	do := func(script string) result {
		t.Helper()
		r := try(script)
		if r.code != 0 {
			t.Fatalf("%s: exit code %d\n%s", script, r.code, r)
		}
		return r
	}
	says := func(script, want string) func() bool {
		return func() bool { return strings.Contains(try(script).String(), want) }
	}
	fingerprint := regexp.MustCompile(`fingerprint\s+(\S{71})`).FindStringSubmatch(exported.String())[1]
	w.has(do(firstBoot), fingerprint, "control-plane has initialized successfully")

	w.write("srv/fixarch-serve.service", projectFile("ci/systemd/fixarch-serve.service"))
	do("install -D -m 644 -t /etc/systemd/system ../fixarch-serve.service")
	do(forGood)
	w.lacks(do("ps -o user= -p $(systemctl show --value --property MainPID fixarch-serve)"), "root")
	w.eventually("a pod can be made", says("kubectl get serviceaccount default --output name", "serviceaccount/default"))
	do("kubectl run first --image registry.site.example:5000/k8s/" + etcdName + " --image-pull-policy Always --restart Never " +
		`--overrides '{"spec": {"tolerations": [{"operator": "Exists"}]}}' -- etcd --version`)
	w.eventually("the pod has run", says("kubectl logs first", "Go OS/Arch: linux/amd64"))

	// The same cluster, once a blind copy of upstream's etcd has taken the place of the repaired one.
	WriteFiles(w.path("srv/fixarch/blind"), LayoutFiles(etcdName, faultyEtcd)...)
	do("systemctl stop fixarch-serve\n" + strings.Replace(strings.SplitAfter(firstBoot, "example\n")[0], "mirror.tar", "mirror.tar blind", 1))
	do("sed 's/IfNotPresent/Always/' /etc/kubernetes/manifests/etcd.yaml >etcd.yaml; cp etcd.yaml /etc/kubernetes/manifests")
	w.eventually("etcd fails to start", says("cat /var/log/pods/kube-system_etcd-*/etcd/*.log", "exec format error"))
	w.lacks(try("kubectl get --request-timeout 2s pod first --output name").stdout, "pod/first")
}
