package diagnose_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/pod"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/platforms"
)

func inPod(process image.Process, start pod.Start, files ...File) []diagnose.PodFinding {
	fs := scan.Merge([]*scan.Layer{base, readLayer(bytes.NewReader(Tar(files...)))})
	pods := diagnose.Pods{Starts: []pod.Start{start}}
	child := diagnose.Child{
		Evidence: diagnose.Gather(fs, process, "linux", "", false), Pods: diagnose.GatherPods(fs, process, pods.Starts, false),
	}
	child.Config.Platform = Must(platforms.Parse(arm64))
	return diagnose.Decide(diagnose.Source{Children: []diagnose.Child{child}, Pods: pods}, diagnose.Policy{}).Fits[0][0].Findings
}

func TestAContainerIsJudgedAsItsWorkloadStartsIt(t *testing.T) {
	run := func(command ...string) pod.Start { return pod.Start{Command: command} }
	probe := func(command ...string) pod.Start {
		return pod.Start{Checks: []pod.Check{{Name: "livenessProbe", Command: command}}}
	}
	as := func(user string) image.Process { return image.Process{Entrypoint: []string{"ok"}, User: user} }
	settings := func(mount string) pod.Start { return pod.Start{Mounts: []string{mount}, NoExec: []string{mount}} }
	checked := starts("ok")
	checked.Healthcheck.Test = []string{"CMD", "/app"}
	const binds = "\x01\x00\x00\x02\x00\x04\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	files := []File{
		native("bin/cp", Dynamic{}), native("bin/timeout", Dynamic{}), native("bin/dash", Dynamic{}),
		script("entry", `exec "$@"`), script("branch", `if [ -n "$A" ]; then /binds; fi`), Symlink("link", "mnt/tool"),
		native("binds", Dynamic{}).WithAttribute("security.capability", binds), Program("wrapped", []byte("#!/mnt/sh\n")),
		Data("site/a.cpython-312-x86_64-linux-gnu.so", Dynamic{Platform: amd64}.Bytes()),
	}
	for story, c := range map[string]struct {
		process image.Process
		start   pod.Start
		want    string
	}{
		"its own command":                         {starts("/app"), run("ok"), ""},
		"arguments alone":                         {starts("/entry"), pod.Start{Args: []string{"/app"}}, "library-missing: /entry -> /app"},
		"a command drops the Cmd":                 {image.Process{Cmd: []string{"/app"}}, run("/entry"), ""},
		"a cleared entrypoint":                    {starts("ok"), pod.Start{Command: []string{}}, "entrypoint-missing: neither"},
		"a foreign command":                       {starts("ok"), run("/srv/foreign"), "wrong-binary"},
		"an interpreter":                          {starts("ok"), run("python3"), "foreign-module"},
		"modules under a mount":                   {starts("ok"), pod.Start{Command: []string{"python3"}, Mounts: []string{"/site"}}, ""},
		"an unknown command":                      {starts("ok"), run(pod.Unknown), ""},
		"an unknown argument":                     {starts("ok"), run("/app", pod.Unknown), "library-missing"},
		"a script with an unknown":                {starts("ok"), run("sh", "-ec", "ok "+pod.Unknown+"; absent"), "entrypoint-missing"},
		"an unknown PATH":                         {starts("absent"), pod.Start{Env: []string{"PATH=" + pod.Unknown}}, ""},
		"an unknown library path":                 {starts("/app"), pod.Start{Env: []string{"LD_LIBRARY_PATH=" + pod.Unknown}}, ""},
		"more variables":                          {starts("app"), pod.Start{MoreEnv: true}, ""},
		"more variables, no program":              {starts("absent"), pod.Start{MoreEnv: true}, "entrypoint-missing"},
		"more variables and a mount":              {starts("absent"), pod.Start{MoreEnv: true, Mounts: []string{"/mnt"}}, "~entrypoint-missing"},
		"the same with its own PATH":              {starts("absent"), pod.Start{MoreEnv: true, Env: []string{"PATH=/bin"}, Mounts: []string{"/mnt"}}, "entrypoint-missing"},
		"the same with only a token":              {starts("absent"), pod.Start{MoreEnv: true, Mounts: []string{"/mnt"}, NoExec: []string{"/mnt"}}, "entrypoint-missing"},
		"a ConfigMap's script":                    {starts("/mnt/start"), settings("/mnt"), "not-executable: its volume"},
		"the same behind a shell":                 {starts("sh", "-c", "/mnt/start"), settings("/mnt"), "not-executable"},
		"the same behind a link":                  {starts("/link"), settings("/mnt"), "not-executable"},
		"the same on PATH":                        {starts("start"), settings("/usr/bin/start"), "not-executable"},
		"the same, only read":                     {starts("sh", "/mnt/start"), settings("/mnt"), ""},
		"the same, only sourced":                  {starts("sh", "-c", ". /mnt/start; ok"), settings("/mnt"), ""},
		"the same, only an argument":              {starts("ok", "/mnt/start"), settings("/mnt"), ""},
		"the same, tested first":                  {starts("sh", "-c", "[ -x /mnt/start ] && /mnt/start; ok"), settings("/mnt"), ""},
		"the same, allowed to fail":               {starts("sh", "-c", "/mnt/start || sh /mnt/start"), settings("/mnt"), ""},
		"a name that may lead into that volume":   {starts("sh", "-c", "/mnt/$(ok)"), pod.Start{Mounts: []string{"/mnt", "/mnt/bin/"}, NoExec: []string{"/mnt"}}, ""},
		"a volume inside a ConfigMap":             {starts("/mnt/bin/start"), pod.Start{Mounts: []string{"/mnt", "/mnt/bin/"}, NoExec: []string{"/mnt"}}, ""},
		"an added group":                          {as(""), pod.Start{ByDocker: true, ExtraGroups: []string{"7", "absent"}}, `user-unknown: group_add names "absent"`},
		"a mounted library folder":                {starts("/app"), pod.Start{Mounts: []string{"/usr/lib/"}}, ""},
		"a mounted folder of PATH":                {starts("absent"), pod.Start{Mounts: []string{"/usr/local/bin"}}, ""},
		"a link into a mount":                     {starts("/link"), pod.Start{Mounts: []string{"/mnt"}}, ""},
		"a mounted interpreter":                   {starts("/wrapped"), pod.Start{Mounts: []string{"/mnt"}}, ""},
		"a mounted script":                        {starts("sh", "/entry", "/app"), pod.Start{Mounts: []string{"/entry"}}, ""},
		"a mount with a like name":                {starts("/mnt2/a"), pod.Start{Mounts: []string{"/mnt"}}, "entrypoint-missing"},
		"a probe":                                 {starts("ok"), probe("wget"), "entrypoint-missing: in its livenessProbe, the container starts wget,"},
		"a probe's pipeline":                      {starts("ok"), probe("sh", "-c", "curl 2>&1 | ok"), "~entrypoint-missing"},
		"a probe's choice":                        {starts("ok"), probe("sh", "-c", "curl || ok"), ""},
		"a probe that is written":                 {starts("sh", "-c", "echo >/check; ok"), probe("/check"), ""},
		"a probe behind a busy script":            {starts("sh", "-c", `eval "$(ok)"; exec ok`), probe("sh", "-c", "curl || exit 1"), "entrypoint-missing"},
		"a probe that a mounted script may write": {starts("sh", "/mnt/start"), pod.Start{Mounts: []string{"/mnt"}, Checks: probe("/check").Checks}, ""},
		"a probe behind timeout":                  {starts("ok"), probe("timeout", "5", "wget"), "entrypoint-missing"},
		"a GPU's command":                         {starts("ok"), run("nvidia-smi"), ""},
		"an unknown working folder":               {starts("./absent"), pod.Start{WorkingDir: pod.Unknown}, ""},
		"a GPU's probe":                           {starts("ok"), probe("nvidia-smi"), ""},
		"a script that is absent":                 {starts("ok"), run("sh", "/scripts/start"), "entrypoint-missing: /scripts/start"},
		"a loop that waits for ever":              {starts("ok"), run("sh", "-c", "until nc db; do ok; done"), "~entrypoint-missing"},
		"a program that is tested for":            {starts("ok"), run("sh", "-c", "if command -v nc; then nc; fi; ok"), ""},
		"source under dash":                       {starts("ok"), run("dash", "-c", "source /entry && ok"), "entrypoint-missing: source"},
		"an operator's template":                  {starts("/mnt/start"), pod.Start{MayMountMore: true}, "~entrypoint-missing"},
		"another process's file":                  {starts("/proc/1/root/app"), pod.Start{}, ""},
		"the image's health check":                {checked, pod.Start{}, ""},
		"the same under Docker":                   {checked, pod.Start{ByDocker: true}, "library-missing: in its healthcheck"},
		"the same, turned off":                    {checked, pod.Start{ByDocker: true, Healthcheck: []string{"NONE"}}, ""},
		"root":                                    {as(""), pod.Start{NonRoot: true}, "run-as-non-root: is root"},
		"a name":                                  {as("app"), pod.Start{NonRoot: true}, `run-as-non-root: the name "app"`},
		"a number":                                {as("10:staff"), pod.Start{NonRoot: true}, ""},
		"a group under Docker":                    {as("app:absent"), pod.Start{ByDocker: true}, "user-unknown"},
		"a user under Docker":                     {as(""), pod.Start{ByDocker: true, User: "absent"}, "user-unknown: the container's user"},
		"an unknown user":                         {as("absent"), pod.Start{ByDocker: true, User: pod.Unknown}, ""},
		"a mounted passwd":                        {as("app"), pod.Start{Mounts: []string{"/etc/passwd"}}, ""},
		"a capability":                            {starts("/binds"), pod.Start{}, ""},
		"a dropped capability":                    {starts("/binds"), pod.Start{DropCapabilities: []string{"cap_net_bind_service"}, ByDocker: true}, "file-capability"},
		"the same behind a script":                {starts("/entry", "/binds"), pod.Start{DropCapabilities: []string{"ALL"}}, "file-capability"},
		"the same as an argument":                 {starts("ok", "/binds"), pod.Start{DropCapabilities: []string{"ALL"}}, "~file-capability"},
		"the same, only copied":                   {starts("cp", "/binds", "/shared"), pod.Start{DropCapabilities: []string{"ALL"}}, ""},
		"the same in a branch":                    {starts("/branch"), pod.Start{DropCapabilities: []string{"ALL"}}, "~file-capability"},
	} {
		findings := filter.Map(inPod(c.process, c.start, files...), func(f diagnose.PodFinding) finding.Finding { return f.Finding })
		expect(t, story, findings, c.want)
	}
}

func TestAnErrorSaysWhatRepairsIt(t *testing.T) {
	for want, f := range map[string]diagnose.PodFinding{
		diagnose.ByPatch:    inPod(starts("/app"), pod.Start{Args: []string{"serve"}})[0],
		diagnose.ByRebuild:  inPod(starts("ok"), pod.Start{Command: []string{"/app"}})[0],
		diagnose.ByManifest: inPod(starts("ok"), pod.Start{NonRoot: true})[0],
	} {
		if f.Repair != want || (f.Patch != "") != (want == diagnose.ByPatch) {
			t.Errorf("want %s, got %+v", want, f)
		}
	}
}

func TestBusyBoxWithoutLinksMayHaveAProgramBuiltIn(t *testing.T) {
	findings := inPod(starts("sh", "-c", "wget"), pod.Start{}, native("bin/busybox", Dynamic{}), Symlink("bin/sh", "busybox"))
	if len(findings) != 1 || findings[0].Severity != finding.Warning {
		t.Errorf("got %+v", findings)
	}
}

func TestStartsThatDifferInAVariableAreEachJudged(t *testing.T) {
	fs := scan.Merge([]*scan.Layer{base, readLayer(bytes.NewReader(Tar(script("entry", `exec "${RUN:-ok}"`))))})
	with := func(env ...string) pod.Start { return pod.Start{Env: env} }
	all := []pod.Start{with("A=1"), with("A=2"), with("RUN=/app"), with("RUN=/app", "LD_LIBRARY_PATH=/opt/lib"), with("PATH=/x"), with()}
	problems := filter.Map(diagnose.GatherPods(fs, starts("/entry"), all, false), func(e diagnose.Evidence) int { return len(e.Problems) })
	if !slices.Equal(problems, []int{0, 0, 1, 0, 1, 0}) {
		t.Errorf("got %v", problems)
	}
}
