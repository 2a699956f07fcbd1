package fake

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
)

type withToken struct{}

func (withToken) RoundTrip(r *http.Request) (*http.Response, error) {
	r.Header.Set("Authorization", "Bearer any")
	return http.DefaultTransport.RoundTrip(r)
}

func TestWhatEachRegistryLosesWithADeletion(t *testing.T) {
	child := func(name string) fixture.Manifest { return fixture.TinyImage("linux/amd64", name).Build() }
	own, shared, tagged := child("own"), child("shared"), child("tagged")
	index := fixture.List(own, shared, tagged)
	plain := func(*Registry) rig.Hook { return nil }
	for _, c := range []struct {
		name    string
		habit   func(*Registry) rig.Hook
		ref     string
		collect bool
		lost    string
	}{
		{"Distribution 3, a tag", plain, "1", false, ""},
		{"Distribution 3, a tag and then the garbage", plain, "1", true, "index own own.layer"},
		{"Distribution 2, a tag", (*Registry).AsDistribution2, "1", true, ""},
		{"Distribution 2, an index", (*Registry).AsDistribution2, index.Digest.String(), false, "index"},
		{"Harbor, a tag", (*Registry).AsHarbor, "1", true, ""},
		{"Harbor, an index", (*Registry).AsHarbor, index.Digest.String(), false, "index index.sig own own.sig"},
		{"Quay, a child's last tag", (*Registry).AsQuay, "child", false, "tagged.sig"},
		{"Quay, one of two tags", (*Registry).AsQuay, "2", false, ""},
	} {
		r := NewRegistry(t)
		r.Push("app:1", index)
		r.Push("app:child", tagged)
		other := r.Push("app:2", fixture.List(shared))
		r.Push("app:3", other)
		paths := map[string]string{"own.layer": "blobs/" + own.Blobs[1].Digest.String()}
		for name, m := range map[string]fixture.Manifest{"index": index, "own": own, "shared": shared, "tagged": tagged, "other": other} {
			r.Push("app:"+attachmentTag(m.Digest, ".sig"), child(name+".sig"))
			paths[name], paths[name+".sig"] = "manifests/"+m.Digest.String(), "manifests/"+attachmentTag(m.Digest, ".sig")
		}
		r.SetHook(c.habit(r))
		fixture.Store{Client: &http.Client{Transport: withToken{}}, Host: r.Host}.Call("DELETE", "app/manifests/"+c.ref, "", nil)
		if c.collect {
			r.CollectGarbage()
		}
		var lost []string
		for name, path := range paths {
			if status, _, _ := r.Call("HEAD", "app/"+path, "", nil); status != http.StatusOK {
				lost = append(lost, name)
			}
		}
		if slices.Sort(lost); strings.Join(lost, " ") != c.lost {
			t.Errorf("%s: lost %q, want %q", c.name, lost, c.lost)
		}
	}
}

func TestQuayGivesNoTokenToDelete(t *testing.T) {
	r := NewRegistry(t)
	r.SetHook(r.AsQuay())
	client := fixture.Store{Client: http.DefaultClient, Host: r.Host}
	for actions, want := range map[string]int{"pull,push": http.StatusOK, "pull,push,delete": http.StatusBadRequest} {
		if got, _, _ := client.Call("GET", "/token?scope=repository:app:"+actions, "", nil); got != want {
			t.Errorf("%s: got %d, want %d", actions, got, want)
		}
	}
}
