package cli

import (
	"archive/tar"
	"bytes"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/fixarch/fixarch/internal/text"
)

func inFolderWith(t *testing.T, files map[string]string) {
	t.Chdir(t.TempDir())
	t.Setenv("FIXARCH_CACHE_DIR", t.TempDir())
	for name, content := range files {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

const oneImage = "mirror: 127.0.0.1:1\nimages:\n- 127.0.0.1:2/app:1\n"

func TestEveryReaderRefusesAnArchiveEarly(t *testing.T) {
	var archive bytes.Buffer
	_ = tar.NewWriter(&archive).WriteHeader(&tar.Header{Name: "app.yaml", Size: 1 << 20})
	archive.WriteString(strings.Repeat("{{ x }}\n", 1<<17))
	inFolderWith(t, map[string]string{defaultConfig: oneImage, "app.tar": archive.String()})
	for _, command := range []string{
		"audit --from-list", "init --mirror oci:m --from-list", "init --from-sync", "prune --keep-list", "rewrite",
		"merge", "rewrite images.yaml --config",
	} {
		for _, name := range []string{"app.tar", "-"} {
			var log bytes.Buffer
			stdin := bytes.NewReader(archive.Bytes())
			code := Run(t.Context(), append(strings.Fields(command), name), stdin, &log, &log)
			if code != exitUsage || !strings.Contains(log.String(), "it is an archive") || stdin.Len() < 1<<19 {
				t.Errorf("%s %s: exit code %d with %d bytes unread\n%s", command, name, code, stdin.Len(), &log)
			}
		}
	}
	_, log := streams(t, exitUsage, "init --add --kubernetes v1.33.0 --config app.tar")
	if !strings.Contains(log, "it is an archive") {
		t.Error(log)
	}
}

func TestRewriteReadsAKeyNamedWarning(t *testing.T) {
	const manifest = "warning: {image: 127.0.0.1:2/app:1}\nother: {image: 127.0.0.1:2/app:1}\n"
	inFolderWith(t, map[string]string{defaultConfig: oneImage, "app.yaml": manifest})
	if out, _ := streams(t, exitDone, "rewrite app.yaml"); out != strings.ReplaceAll(manifest, ":2/", ":1/") {
		t.Error(out)
	}
}

func inUTF16(content string) string {
	return string(text.EncodeLike([]byte("\xff\xfe"), []byte(content)))
}

func TestAKeepListInUTF16KeepsTheDigestsOfAStatus(t *testing.T) {
	running := "sha256:" + strings.Repeat("a", 64)
	inFolderWith(t, map[string]string{
		"pod.yaml": inUTF16("spec: {containers: [{image: r.io/a:1}]}\nstatus: {imageID: " + running + "}"),
	})
	refs, err := new(app).readKeepLists([]string{"pod.yaml"})
	if err != nil || len(refs) != 2 || refs[1].Digest.String() != running {
		t.Errorf("got %v, %v", refs, err)
	}
}

func TestAddKeepsAConfigsEncoding(t *testing.T) {
	inFolderWith(t, map[string]string{defaultConfig: inUTF16(oneImage), "list": "127.0.0.1:2/db:1"})
	streams(t, exitDone, "init --add --from-list list")
	got := string(must(os.ReadFile(defaultConfig)))
	if !strings.HasPrefix(got, inUTF16(oneImage)) || !strings.Contains(got, inUTF16("/db:1")[2:]) {
		t.Errorf("got %q", got)
	}
}

func TestAnErrorAboutAFlagNamesTheVariableThatSetIt(t *testing.T) {
	inFolderWith(t, nil)
	t.Setenv("FIXARCH_UPSTREAM", "127.0.0.1:1")
	t.Setenv("FIXARCH_KEEP_HOST", "true")
	for line, want := range map[string]string{
		"init --from-archive a.tar --mirror oci:m":                     "FIXARCH_KEEP_HOST FIXARCH_UPSTREAM",
		"init --from-archive a.tar --mirror oci:m --upstream a.b:5000": "FIXARCH_KEEP_HOST",
		"init --from-sync sync.yaml":                                   "FIXARCH_UPSTREAM",
		"init --kubernetes v1.34.3":                                    "",
	} {
		_, log := streams(t, exitUsage, line)
		if got := strings.Join(regexp.MustCompile(`FIXARCH_\w+`).FindAllString(log, -1), " "); got != want {
			t.Errorf("%s names %q, want %q\n%s", line, got, want, log)
		}
	}
}

func TestAuditSaysThatAnArchiveIsEmpty(t *testing.T) {
	inFolderWith(t, map[string]string{"app.tar": ""})
	for _, name := range []string{"app.tar", "-"} {
		var log bytes.Buffer
		code := Run(t.Context(), []string{"audit", name}, strings.NewReader(""), &log, &log)
		if code != exitFailed || !strings.Contains(strings.Join(strings.Fields(log.String()), " "), "it is empty") {
			t.Errorf("%s: exit code %d\n%s", name, code, &log)
		}
	}
}
