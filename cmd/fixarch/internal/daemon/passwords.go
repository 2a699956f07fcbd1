package daemon

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/crypto/bcrypt"

	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/internal/watch"
)

const htpasswdAdvice = "write it with `htpasswd -B`"

// Passwords follows an htpasswd file.
type Passwords struct {
	// hashes are by user.
	hashes   *watch.Value[map[string]string]
	warnings warnings
	// hashing leaves cores to those who pull while others guess.
	hashing chan struct{}
	// proven has, for each hash, a keyed digest of the password that matched it. bcrypt is too slow for every request.
	proven sync.Map
	key    []byte
}

// ReadPasswords fails for a file that would let nobody in.
func ReadPasswords(file string, log *Log) (*Passwords, error) {
	p := &Passwords{
		hashes:   watch.New(func() (map[string]string, error) { return readHashes(file) }, file),
		warnings: warnings{log: log},
		hashing:  make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2)),
		key:      []byte(rand.Text()),
	}
	hashes, err := p.hashes.Get()
	if err == nil && len(hashes) == 0 {
		err = fmt.Errorf("%s has no user: %s", file, htpasswdAdvice)
	}
	return p, err
}

func readHashes(file string) (map[string]string, error) {
	content, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	hashes := map[string]string{}
	for i, line := range strings.Split(string(text.Decode(content)), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		user, hash, _ := strings.Cut(line, ":")
		if _, err := bcrypt.Cost([]byte(hash)); err != nil || user == "" {
			return nil, fmt.Errorf("line %d of %s is not a user and a bcrypt hash: %s", i+1, file, htpasswdAdvice)
		}
		if _, repeated := hashes[user]; repeated {
			return nil, fmt.Errorf("line %d of %s repeats a user: keep one line for each", i+1, file)
		}
		hashes[user] = hash
	}
	return hashes, nil
}

func (p *Passwords) accepts(ctx context.Context, user, password string) bool {
	hashes, err := p.hashes.Get()
	p.warnings.note(err, "the passwords that it had before still count")
	hash, known := hashes[user]
	if known {
		return p.isProven(hash, password) || p.compare(ctx, hash, password)
	}
	// An unknown user is refused no sooner than a wrong password, so that the time gives no name away.
	for _, other := range hashes {
		p.compare(ctx, other, rand.Text())
		break
	}
	return false
}

func (p *Passwords) digest(password string) []byte {
	keyed := hmac.New(sha256.New, p.key)
	keyed.Write([]byte(password))
	return keyed.Sum(nil)
}

func (p *Passwords) isProven(hash, password string) bool {
	stored, _ := p.proven.Load(hash)
	proven, _ := stored.([]byte)
	return hmac.Equal(proven, p.digest(password))
}

func (p *Passwords) compare(ctx context.Context, hash, password string) bool {
	select {
	case p.hashing <- struct{}{}:
		defer func() { <-p.hashing }()
	case <-ctx.Done():
		return false
	}
	if p.isProven(hash, password) { // by a client that was ahead in the queue
		return true
	}
	if bcrypt.CompareHashAndPassword([]byte(hash), []byte(password)) != nil {
		return false
	}
	p.proven.Store(hash, p.digest(password))
	return true
}
