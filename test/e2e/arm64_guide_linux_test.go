package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
)

// TestTheGuideMovesAClusterToARM64 runs the guide's own commands against an API server without nodes.
func TestTheGuideMovesAClusterToARM64(t *testing.T) {
	w := newWorld(t)
	w.write("kubeconfig", fmt.Sprintf(kubeconfig, w.apiServer().address))
	w.pushWorkloadImages()
	w.up.Push("api:1", w.up.Pull("foreign:1"))
	w.up.Push("legacy:1", w.up.Pull("amd64:1"))
	worker := func(security string) string {
		return w.deploymentOf("worker", "securityContext: "+security, "", "healthy")
	}
	w.apply(w.deploymentOf("web", "", "", "healthy") + w.deploymentOf("dns", "", "", "mislabelled") +
		w.deploymentOf("api", "", "", "api") + worker("{runAsNonRoot: true}") +
		w.deploymentOf("legacy", "nodeSelector: {kubernetes.io/arch: amd64}", "", "legacy"))

	guide := strings.NewReplacer("registry.example.com/apps", w.mirror.Host, "registry.example.com/team", w.up.Host).Replace(projectFile("docs/guides/arm64.md"))
	blocks := func(language string) []string { return codeBlocks(guide, language) }
	programs := []string{filepath.Dir(fixarch()), w.need(rig.Installed("kubectl", "bin")), os.Getenv("PATH")}
	w.setenv("PATH="+strings.Join(programs, ":"), "KUBECONFIG="+w.path("kubeconfig"))
	steps := blocks("sh")
	do := func(step, code int) result { return w.exec(code, "sh", "-ec", steps[step]) }

	w.has(do(0, 1), strings.Join(strings.Fields(blocks("text")[0]), " "), "its nodeSelector keeps it off these nodes")
	w.apply(worker("{runAsNonRoot: true, runAsUser: 7}"))
	do(0, 1)
	do(1, 0)
	w.write("app-arm64", string(StandIn(arm64)))
	config := w.read("images.yaml")
	for _, entry := range strings.Split(blocks("yaml")[0], "\n  - ")[1:] {
		source, _, _ := strings.Cut(entry, "\n")
		w.has(config, source)
		config = strings.Replace(config, source, strings.TrimSpace(entry), 1)
	}
	w.write("images.yaml", config)
	do(2, 0)
	w.has(do(3, 0), "5 workloads: 5 healthy")
	do(4, 0)
	w.stdin = w.kubectl("get", "deployments", "--output", "json")
	for _, image := range w.report(0, "audit", "--platform", arm64, "--from-list", "-").Images {
		w.has(image.Source, w.mirror.Host)
	}
}
