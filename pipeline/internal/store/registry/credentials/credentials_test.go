package credentials

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
)

// home points every place that is searched at one empty folder.
func home(t *testing.T) (dir string) {
	dir = t.TempDir()
	for _, variable := range []string{"DOCKER_CONFIG", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "PATH"} {
		t.Setenv(variable, dir)
	}
	t.Setenv("REGISTRY_AUTH_FILE", filepath.Join(dir, "first.json"))
	t.Setenv("DOCKER_AUTH_CONFIG", "")
	return dir
}

// auths gives each key a login whose user is the key itself.
func auths(keys ...string) string {
	var entries []string
	for _, key := range keys {
		entries = append(entries, fmt.Sprintf(`%q:{"username":%[1]q,"password":"secret"}`, key))
	}
	return `{"auths":{` + strings.Join(entries, ",") + `}}`
}

func user(keychain authn.Keychain, repository string) string {
	return Must(Must(keychain.Resolve(Must(name.NewRepository(repository)))).Authorization()).Username
}

func TestSpellingsOfAKey(t *testing.T) {
	dir := home(t)
	for repository, keys := range map[string][]string{
		"r.example:5000/team/app": {
			"r.example:5000", "r.example:5000/", "r.example:5000/v2/", "r.example:5000/v1", "R.Example:5000",
			"https://r.example:5000", "http://r.example:5000/v2/", "https://r.example:5000/artifactory/api",
			"r.example:5000/team", "r.example:5000/team/app",
		},
		"docker.io/library/debian": {
			"https://index.docker.io/v1/", "https://index.docker.io/v2/", "index.docker.io", "index.docker.io/v1/",
			"docker.io", "https://docker.io", "registry-1.docker.io", "https://registry-1.docker.io/v2/",
			"registry.hub.docker.com", "docker.io/library", "index.docker.io/library/debian",
		},
	} {
		for _, key := range keys {
			WriteFiles(dir, Data("config.json", []byte(auths(key))))
			t.Setenv("DOCKER_AUTH_CONFIG", auths(key))
			for _, keychain := range []authn.Keychain{Files{}, Environment{}} {
				if got := user(keychain, repository); got != key {
					t.Errorf("%T does not use the key %s for %s", keychain, key, repository)
				}
			}
		}
	}
}

func TestALoginServesOnlyItsOwnHostAndNamespace(t *testing.T) {
	home(t)
	t.Setenv("DOCKER_AUTH_CONFIG", auths("r.example", "r.example/team", "r.example/team/app", "s.example/team"))
	for repository, want := range map[string]string{
		"r.example/team/app": "r.example/team/app", "r.example/team/other": "r.example/team",
		"r.example/teammate/app": "r.example", "r.example:5000/app": "", "s.example/other": "", "debian": "",
	} {
		if got := user(Environment{}, repository); got != want {
			t.Errorf("%s gets the login of %q, want %q", repository, got, want)
		}
	}
}

func TestTheFirstFileThatHasTheHostWins(t *testing.T) {
	WriteFiles(home(t),
		Data("first.json", []byte(auths("a.example/v1"))),
		Data("config.json", []byte(auths("a.example", "b.example/v1"))),
		Data("containers/auth.json", []byte(auths("a.example", "b.example", "c.example/v1"))))
	for _, host := range []string{"a.example", "b.example", "c.example"} {
		if got := user(Files{}, host+"/app"); got != host+"/v1" {
			t.Errorf("%s gets the login of %q", host, got)
		}
	}
}

func TestAHelperIsAskedForTheSpellingThatItKnows(t *testing.T) {
	const helper = `#!/bin/sh
read -r key
if [ "$key" = %q ]; then echo '{"Username":"helped","Secret":"secret"}'; exit; fi
echo "credentials not found in native keychain"; exit 1`
	for known, file := range map[string]string{
		"https://index.docker.io/v1/": `{"credsStore":"test"}`,
		"docker.io":                   `{"credsStore":"missing","credHelpers":{"docker.io":"test"}}`,
		"registry-1.docker.io":        `{"credsStore":"test","auths":{"registry-1.docker.io":{}}}`,
	} {
		WriteFiles(home(t), Data("config.json", []byte(file)),
			Program("docker-credential-test", fmt.Appendf(nil, helper, known)))
		if got := user(Files{}, "debian"); got != "helped" {
			t.Errorf("%s gives %q", file, got)
		}
	}
}

func TestABrokenConfigIsNamedAndNotQuoted(t *testing.T) {
	const broken = `{"auths":{"r.example":{"auth":"hunter2"}}}`
	WriteFiles(home(t), Data("config.json", []byte(broken)))
	t.Setenv("DOCKER_AUTH_CONFIG", broken)
	keychains := map[string]authn.Keychain{"config.json": Files{}, "DOCKER_AUTH_CONFIG": Environment{}}
	for place, keychain := range keychains {
		_, err := keychain.Resolve(Must(name.NewRegistry("r.example")))
		if err == nil || !strings.Contains(err.Error(), place) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", place, err)
		}
	}
}
