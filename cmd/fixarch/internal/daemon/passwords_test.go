package daemon

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
)

// entry is a line as htpasswd -B writes it.
func entry(user, password string) string {
	hash := string(Must(bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)))
	return user + ":" + strings.Replace(hash, "$2a$", "$2y$", 1) + "\r\n"
}

func quietLog(t *testing.T) *Log {
	log := NewLog(ignore)
	t.Cleanup(log.Close)
	return log
}

func TestPasswordsFollowTheirFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "users")
	write := func(content string) { Check(os.WriteFile(file, []byte(content), 0o600)) }
	write("\uFEFF" + entry("node", "a:b") + "# people\n\n" + entry("ci", "other"))
	handler := Settings{Passwords: Must(ReadPasswords(file, quietLog(t)))}.handler(layers{})
	expect := func(path, login string, want int) {
		t.Helper()
		request, answer := httptest.NewRequest(http.MethodHead, path, nil), httptest.NewRecorder()
		if user, password, given := strings.Cut(login, ":"); given {
			request.SetBasicAuth(user, password)
		}
		handler.ServeHTTP(answer, request)
		if answer.Code != want {
			t.Errorf("%s as %q: got %d, want %d", path, login, answer.Code, want)
		}
	}
	expect(HealthPath, "", http.StatusOK)
	for range 2 { // the second time, a right password is remembered
		expect("/v2/", "node:a:b", http.StatusOK)
		for _, login := range []string{"", ":", "node:", "node:other", "ci:a:b", "ci:", "nobody:a:b"} {
			expect("/v2/", login, http.StatusUnauthorized)
		}
	}
	write("a mistake")
	expect("/v2/", "node:a:b", http.StatusOK)
	write(entry("node", "new"))
	expect("/v2/", "node:a:b", http.StatusUnauthorized)
	expect("/v2/", "node:new", http.StatusOK)
	write("")
	expect("/v2/", "node:new", http.StatusUnauthorized)
}

func TestABadPasswordFileIsRefusedWithoutShowingIt(t *testing.T) {
	file := filepath.Join(t.TempDir(), "users")
	for content, want := range map[string]string{
		"# nobody\n": "has no user", "\nnode:hunter2": "line 2", "node:$apr1$hunter2$x": "htpasswd -B",
		entry("node", "a") + entry("node", "b"): "repeats a user",
	} {
		Check(os.WriteFile(file, []byte(content), 0o600))
		_, err := ReadPasswords(file, quietLog(t))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
	}
}
