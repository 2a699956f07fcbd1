package credentials

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/docker/cli/cli/config/configfile"
	helpers "github.com/docker/cli/cli/config/credentials"
	"github.com/docker/cli/cli/config/types"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
)

// lookUp takes the most exact entry: that of a repository or namespace, as podman writes them, then what a
// helper has for the host, then the host's own entry.
func lookUp(file *configfile.ConfigFile, target authn.Resource) (authn.Authenticator, error) {
	host := canonicalKey(target.RegistryStr())
	_, repository, _ := strings.Cut(target.String(), "/")
	for scope := path.Join(host, repository); scope != host; scope = path.Dir(scope) {
		if login := entryFor(file, scope); login != authn.Anonymous {
			return login, nil
		}
	}
	if login, err := askHelper(file, host); err != nil || login != authn.Anonymous {
		return login, err
	}
	return entryFor(file, host), nil
}

func entryFor(file *configfile.ConfigFile, scope string) authn.Authenticator {
	for _, key := range spellings(file.AuthConfigs, scope) {
		if login := authenticator(file.AuthConfigs[key]); login != authn.Anonymous {
			return login
		}
	}
	return authn.Anonymous
}

func askHelper(file *configfile.ConfigFile, host string) (authn.Authenticator, error) {
	helper, helperKeys := file.CredentialsStore, spellings(file.CredentialHelpers, host)
	if len(helperKeys) > 0 {
		helper = file.CredentialHelpers[helperKeys[0]]
	}
	if helper == "" {
		return authn.Anonymous, nil
	}
	// A helper knows a host by the spelling that was used to sign in.
	keys := slices.Concat([]string{dockerKey(host)}, helperKeys, spellings(file.AuthConfigs, host))
	for _, key := range slices.Compact(keys) {
		entry, err := helpers.NewNativeStore(configfile.New(file.Filename), helper).Get(key)
		if err != nil {
			return nil, fmt.Errorf("asking the credential helper named in %s: %w", file.Filename, err)
		}
		if login := authenticator(entry); login != authn.Anonymous {
			return login, nil
		}
	}
	return authn.Anonymous, nil
}

// spellings lists the keys that stand for a host or namespace, with the one that Docker writes first.
func spellings[V any](entries map[string]V, scope string) []string {
	var keys []string
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if key == dockerKey(scope) {
			keys = slices.Insert(keys, 0, key)
		} else if canonicalKey(key) == scope {
			keys = append(keys, key)
		}
	}
	return keys
}

func dockerKey(host string) string {
	if host == name.DefaultRegistry {
		return authn.DefaultAuthKey
	}
	return host
}

// canonicalKey gives "host" or "host/namespace". A key that is a URL stands for its whole host, as in Docker.
func canonicalKey(key string) string {
	_, address, isURL := strings.Cut(key, "://")
	if !isURL {
		address = key
	}
	host, namespace, _ := strings.Cut(strings.TrimRight(address, "/"), "/")
	host = strings.ToLower(host)
	if slices.Contains([]string{"docker.io", "registry-1.docker.io", "registry.hub.docker.com"}, host) {
		host = name.DefaultRegistry
	}
	if isURL || namespace == "v1" || namespace == "v2" {
		return host
	}
	return path.Join(host, namespace)
}

func authenticator(entry types.AuthConfig) authn.Authenticator {
	login := authn.AuthConfig{
		Username: entry.Username, Password: entry.Password,
		IdentityToken: entry.IdentityToken, RegistryToken: entry.RegistryToken,
	}
	if login == (authn.AuthConfig{}) {
		return authn.Anonymous
	}
	return authn.FromConfig(login)
}
