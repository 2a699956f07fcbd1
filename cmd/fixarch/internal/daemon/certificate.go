package daemon

import (
	"crypto/tls"
	"fmt"
	"time"

	"github.com/fixarch/fixarch/internal/watch"
)

// Certificate follows the files of a certificate and its key, so that a renewal needs no restart.
type Certificate struct {
	pair     *watch.Value[*tls.Certificate]
	warnings warnings
}

// ReadCertificate only warns of one that has expired, since a site may have to boot with it.
func ReadCertificate(certFile, keyFile string, log *Log) (*Certificate, error) {
	read := func() (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(certFile, keyFile)
		if err != nil {
			return nil, fmt.Errorf("%s and %s are not a certificate and its key, in PEM and with no password: %w",
				certFile, keyFile, err)
		}
		if end := pair.Leaf.NotAfter; time.Now().After(end) {
			log.Print(fmt.Sprintf("warning: %s expired on %s, so clients will refuse it", certFile, day(end)))
		}
		return &pair, nil
	}
	c := &Certificate{pair: watch.New(read, certFile, keyFile), warnings: warnings{log: log}}
	_, err := c.pair.Get()
	return c, err
}

func day(t time.Time) string { return t.Format(time.DateOnly) }

func (c *Certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	pair, err := c.pair.Get()
	c.warnings.note(err, "the earlier certificate stays in use")
	return pair, nil
}
