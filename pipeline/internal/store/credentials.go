package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/docker/cli/cli/config/configfile"
	"github.com/docker/cli/cli/config/types"
)

// Login is what a credential file or helper holds for a registry.
type Login struct {
	Username, Password, IdentityToken, RegistryToken string
}

// credentials asks Docker's and podman's files and their helpers, in turn.
// Answers are kept until a registry refuses one, since helpers can be slow.
type credentials struct {
	mu    sync.Mutex
	known map[string]map[string]Login // by host, then by key in the file
}

func newCredentials() *credentials { return &credentials{known: map[string]map[string]Login{}} }

// Login finds the credentials for a host.
func (p *Pool) Login(host string) (Login, error) { return p.credentials.find(host, "") }

func credentialFiles() []string {
	var files []string
	add := func(dir string, rest ...string) {
		if dir != "" {
			files = append(files, filepath.Join(append([]string{dir}, rest...)...))
		}
	}
	inHome := func(name string) string {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, name)
		}
		return ""
	}
	add(os.Getenv("REGISTRY_AUTH_FILE"))
	add(cmp.Or(os.Getenv("DOCKER_CONFIG"), inHome(".docker")), "config.json")
	if runtime := os.Getenv("XDG_RUNTIME_DIR"); runtime != "" {
		add(runtime, "containers", "auth.json")
	} else {
		add("/run/containers", strconv.Itoa(os.Getuid()), "auth.json")
	}
	add(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), inHome(".config")), "containers", "auth.json")
	return files
}

func (c *credentials) forget(host string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.known, host)
}

func (c *credentials) find(host, repository string) (Login, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.known[host] == nil {
		c.known[host] = map[string]Login{}
	}
	for _, name := range credentialFiles() {
		data, err := os.ReadFile(name)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) && strings.HasPrefix(name, "/run/") {
			continue
		}
		if err != nil {
			return Login{}, fmt.Errorf("reading credentials: %w", err)
		}
		file := configfile.New(name)
		// The parser's own error may quote the file.
		if file.LoadFromReader(bytes.NewReader(data)) != nil {
			return Login{}, fmt.Errorf("the credential file %s is not valid: mend it, or remove it and sign in again", name)
		}
		if login, err := c.lookUp(file, host, repository); err != nil || login != (Login{}) {
			return login, err
		}
	}
	return Login{}, nil
}

func (c *credentials) lookUp(file *configfile.ConfigFile, host, repository string) (Login, error) {
	// podman keys credentials by repository or namespace too; the longest wins.
	for key := path.Join(host, repository); key != host; key = path.Dir(key) {
		if entry, found := file.AuthConfigs[key]; found {
			return loginOf(entry), nil
		}
	}
	if login, found := c.known[host][file.Filename]; found {
		return login, nil
	}
	key := host
	if host == "docker.io" {
		key = "https://index.docker.io/v1/"
	}
	// Docker's library would take another namespace's entry for the host's.
	maps.DeleteFunc(file.AuthConfigs, func(key string, _ types.AuthConfig) bool {
		return strings.HasPrefix(strings.TrimSuffix(key, "/"), host+"/")
	})
	entry, err := file.GetAuthConfig(key)
	if err != nil {
		return Login{}, fmt.Errorf("asking the credential helper named in %s: %w", file.Filename, err)
	}
	login := cmp.Or(loginOf(entry), loginOf(file.AuthConfigs[host]))
	c.known[host][file.Filename] = login
	return login, nil
}

func loginOf(entry types.AuthConfig) Login {
	return Login{entry.Username, entry.Password, entry.IdentityToken, entry.RegistryToken}
}
