package scaffold

import (
	"testing"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/platforms"
)

func TestOnlyAReleaseOrTheUserRequiresPlatforms(t *testing.T) {
	const both, none, arm = "[linux/amd64, linux/arm64, others]", "[others]", "[linux/arm64]"
	onArm := func(r Request) Request {
		r.Platforms = config.Platforms{Required: []platforms.Platform{{OS: "linux", Architecture: "arm64"}}}
		return r
	}
	for name, c := range map[string]struct {
		first, added Request
		// These are the platforms of the first image and of the last.
		ofFirst, ofLast string
	}{
		"a list":                      {request("r.io/a:1", "r.io/b:windows-amd64", "r.io/c-amd64:1"), request(), none, none},
		"a release":                   {request("v1.33.0"), request(), both, both},
		"both":                        {request("v1.33.0", "r.io/a:1"), request(), both, none},
		"a list after a release":      {request("v1.33.0"), request("r.io/a:1"), both, none},
		"a release after a list":      {request("r.io/a:1"), request("v1.33.0"), none, both},
		"a release's tag from a list": {request("v1.33.0"), request("registry.k8s.io/kube-proxy:v1.99.0"), both, both},
		"the user's choice":           {onArm(request("r.io/a:1")), request("r.io/b:1"), arm, arm},
		"a later choice":              {request("r.io/a:1"), onArm(request("r.io/a:2")), none, arm},
	} {
		first, err := New(c.first)
		if err != nil {
			t.Fatal(err)
		}
		content, images, _ := extended(t, string(first.Content), c.added)
		if platformList(images[0].Platforms) != c.ofFirst || platformList(images[len(images)-1].Platforms) != c.ofLast {
			t.Errorf("%s:\n%s", name, content)
		}
	}
}
