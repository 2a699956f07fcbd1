package rig

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
)

// NewGitea starts Gitea's registry, which gives its own tokens for a password. Its one user owns the repositories
// under HOST/USER/. Direct is signed in as that user.
func NewGitea(user, password string) (_ *Registry, err error) {
	program, err := Installed("gitea", "bin", "gitea")
	if err != nil {
		return nil, err
	}
	address, err := FreeAddress()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "gitea-")
	if err != nil {
		return nil, err
	}
	// The front comes first, because Gitea names it in its challenge.
	r := inFrontOf("tcp", address, dir, func() {})
	stop, err := startGitea(program, dir, address, r.Host, user, password)
	if err != nil {
		r.Close()
		return nil, err
	}
	r.stop = stop
	r.Direct.Transport = signedIn{r.Direct.Transport, user, password}
	return r, nil
}

const giteaSettings = `RUN_MODE = prod
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %s
ROOT_URL = http://%s/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[service]
REQUIRE_SIGNIN_VIEW = true
[oauth2]
JWT_SIGNING_ALGORITHM = HS256
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Error
`

func startGitea(program, dir, address, front, user, password string) (stop func(), err error) {
	_, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	settings := filepath.Join(dir, "app.ini")
	if err := os.WriteFile(settings, fmt.Appendf(nil, giteaSettings, port, front), 0o600); err != nil {
		return nil, err
	}
	gitea := func(args ...string) *exec.Cmd {
		command := exec.Command(program, append([]string{"--work-path", dir, "--config", settings}, args...)...)
		command.Env = []string{"HOME=" + dir, "USER=" + user, "PATH=" + os.Getenv("PATH")}
		return command
	}
	for _, args := range [][]string{
		{"migrate"},
		{"admin", "user", "create", "--username", user, "--password", password, "--email", user + "@example.com",
			"--must-change-password=false"},
	} {
		if said, err := gitea(args...).CombinedOutput(); err != nil {
			return nil, fmt.Errorf("gitea %s: %w\n%s", args[0], err, said)
		}
	}
	return Start(gitea("web"), filepath.Join(dir, "output"), "tcp", address)
}

type signedIn struct {
	next           http.RoundTripper
	user, password string
}

func (s signedIn) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.SetBasicAuth(s.user, s.password)
	return s.next.RoundTrip(r)
}
