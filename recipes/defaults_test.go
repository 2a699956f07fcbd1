package recipes

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/platforms"
)

func planEtcd(t *testing.T, settings Settings) *Build {
	t.Helper()
	settings.Name = "etcd"
	arm := platforms.Platform{OS: "linux", Architecture: "arm", Variant: "v7"}
	build, err := Plan(t.Context(), Request{Settings: settings, Tag: "3.4.13-0", Platform: arm})
	if err != nil {
		t.Fatal(err)
	}
	return build
}

func TestTheNewDefaultBaseRebuildsNothingThatIsLocked(t *testing.T) {
	const former = "gcr.io/distroless/static-debian12:latest"
	current := planEtcd(t, Settings{})
	if base := current.Images["base"]; base != "gcr.io/distroless/static-debian13:latest" {
		t.Errorf("a new build has the base %s", base)
	}
	if current.Inputs != planEtcd(t, Settings{Base: former}).Inputs {
		t.Error("the inputs are not those of the former default")
	}
	if current.Inputs == planEtcd(t, Settings{Base: staticBase}).Inputs {
		t.Error("naming the new base does not rebuild")
	}
	for pinned, want := range map[string]string{former: former, staticBase: staticBase, goToolchain: staticBase} {
		build := planEtcd(t, Settings{Source: t.TempDir()})
		build.Pins = map[string]digest.Digest{pinned: digest.FromString("an earlier build's")}
		if err := build.Fetch(t.Context(), nil, t.TempDir()); err != nil || build.Images["base"] != want {
			t.Errorf("with a pin of %s, the base is %s (%v)", pinned, build.Images["base"], err)
		}
	}
}

func TestOnlyAVendorFolderWithNoListIsPassedOver(t *testing.T) {
	for file, want := range map[string]bool{"go.mod": false, "vendor/modules.txt": false, "vendor/README": true} {
		source := t.TempDir()
		file := filepath.Join(source, file)
		if os.MkdirAll(filepath.Dir(file), 0o700) != nil || os.WriteFile(file, nil, 0o600) != nil {
			t.Fatal("cannot write", file)
		}
		build := planEtcd(t, Settings{Source: source})
		if err := build.Fetch(t.Context(), nil, t.TempDir()); err != nil {
			t.Fatal(err)
		}
		if dockerfile, _ := os.ReadFile(build.Dockerfile); strings.Contains(string(dockerfile), "-mod=mod") != want {
			t.Errorf("with %s, the Dockerfile is:\n%s", file, dockerfile)
		}
	}
}

func TestOldLinknamesAreAllowedWithoutRebuildingWhatIsLocked(t *testing.T) {
	arm := platforms.Platform{OS: "linux", Architecture: "arm", Variant: "v7"}
	plan := func(settings Settings) *Build {
		settings.Name = "coredns"
		build, err := Plan(t.Context(), Request{
			Settings: settings, Tag: "v1.9.3", Platform: arm, Commit: strings.Repeat("a", 40),
		})
		if err != nil {
			t.Fatal(err)
		}
		return build
	}
	// The release f3dc01f gave this.
	const inputs = "755c9fcd7918cdb93540861e14274de7c1a09ba6dbc1e1c2cadcddd6ff146f9c"
	if got := plan(Settings{From: "source"}).Inputs.Encoded(); got != inputs {
		t.Errorf("the inputs are now %s", got)
	}
	build := plan(Settings{Source: t.TempDir()})
	if err := build.Fetch(t.Context(), nil, t.TempDir()); err != nil {
		t.Fatal(err)
	}
	dockerfile, _ := os.ReadFile(build.Dockerfile)
	first, second, _ := strings.Cut(string(dockerfile), "invalid reference to")
	if !strings.Contains(first, `-ldflags "-s -w" `) || !strings.Contains(second, "-checklinkname=0") {
		t.Errorf("want the plain build, and then one without the check:\n%s", dockerfile)
	}
}
