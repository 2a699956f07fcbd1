// Package credentials finds registry logins where Docker and podman keep them, as go-containerregistry keychains.
// That library's own keychain reads only one of the files, and only some spellings of a key.
package credentials

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/docker/cli/cli/config/configfile"
	"github.com/google/go-containerregistry/pkg/authn"
)

// Environment is the keychain of DOCKER_AUTH_CONFIG, which holds the text of a Docker config file.
type Environment struct{}

// Resolve gives authn.Anonymous if the variable has nothing for the target.
func (Environment) Resolve(target authn.Resource) (authn.Authenticator, error) {
	const variable = "DOCKER_AUTH_CONFIG"
	file, valid := parse(variable, []byte(os.Getenv(variable)))
	if !valid {
		return nil, errors.New(variable + " is not a valid Docker config")
	}
	return lookUp(file, target)
}

// Files is the keychain of Docker's and podman's files, and of the helper programs that they name.
type Files struct{}

// Resolve takes the first file that has the target, and gives authn.Anonymous if none has.
func (Files) Resolve(target authn.Resource) (authn.Authenticator, error) {
	for _, name := range fileNames() {
		data, err := os.ReadFile(name)
		// podman's folder under /run is closed to other users.
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) && strings.HasPrefix(name, "/run/") {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("reading credentials: %w", err)
		}
		file, valid := parse(name, data)
		if !valid {
			return nil, fmt.Errorf("the credential file %s is not valid: repair it, or remove it and sign in again",
				name)
		}
		if login, err := lookUp(file, target); err != nil || login != authn.Anonymous {
			return login, err
		}
	}
	return authn.Anonymous, nil
}

// parse drops the parser's own error, which may quote a secret.
func parse(name string, data []byte) (file *configfile.ConfigFile, valid bool) {
	file = configfile.New(name)
	return file, file.LoadFromReader(bytes.NewReader(data)) == nil
}

func fileNames() []string {
	var names []string
	add := func(dir, rest string) {
		if dir != "" {
			names = append(names, filepath.Join(dir, rest))
		}
	}
	inHome := func(name string) string {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, name)
		}
		return ""
	}
	add(os.Getenv("REGISTRY_AUTH_FILE"), "")
	add(cmp.Or(os.Getenv("DOCKER_CONFIG"), inHome(".docker")), "config.json")
	if runtime := os.Getenv("XDG_RUNTIME_DIR"); runtime != "" {
		add(runtime, "containers/auth.json")
	} else {
		add("/run/containers", strconv.Itoa(os.Getuid())+"/auth.json")
	}
	add(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), inHome(".config")), "containers/auth.json")
	return names
}
