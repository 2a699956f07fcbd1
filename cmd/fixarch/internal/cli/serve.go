package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fixarch/fixarch/cmd/fixarch/internal/daemon"
	"github.com/fixarch/fixarch/internal/loopback"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
)

// serveFlags are the flags of serve.
type serveFlags struct {
	*app
	how      pipeline.ServeOptions
	settings daemon.Settings

	config, listen, htpasswd string
	tlsCert, tlsKey, tlsDir  string
	hosts                    []string
	plainHTTP                bool
}

func (a *app) serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve [PATH...]",
		Short: "Serve a folder mirror or an archive as a read-only registry",
		Long: `Serve lets nodes pull from a folder mirror, or from an archive that fixarch
export wrote. With no PATH it serves the folder that images.yaml names. A
folder's new tags appear with no restart. An archive is checked first, and read
in place: name any of its parts, and then its updates from the oldest to the
newest. ` + daemon.HealthPath + ` needs no password. SIGTERM lets the pulls under way finish.`,
		Example: `  fixarch serve
  fixarch serve mirror.tar --listen :5000 --tls-dir tls --host registry.example.com
  fixarch serve january.tar february.tar --prefix k8s --htpasswd users`,
	}
	s := &serveFlags{app: a}
	flags := cmd.Flags()
	flags.StringVarP(&s.config, "config", "c", defaultConfig,
		"with no PATH, the images.yaml `file` that names the folder")
	flags.StringVar(&s.listen, "listen", "127.0.0.1:5000", "the `address` and port; :5000 is every address")
	flags.StringVar(&s.how.Prefix, "prefix", "", "a `path` to put the names under, such as k8s")
	flags.StringVar(&s.how.ArchiveKey, "archive-key", "", "the public `key` that must have signed the archives")
	flags.StringVar(&s.tlsCert, "tls-cert", "", "the `file` of the site's own certificate, with its chain")
	flags.StringVar(&s.tlsKey, "tls-key", "", "the `file` of that certificate's key")
	flags.StringVar(&s.tlsDir, "tls-dir", "", "a `folder` in which a CA and a certificate are made once and kept")
	flags.StringArrayVar(&s.hosts, "host", nil, "for --tls-dir, a `name` or address that clients use; repeatable")
	flags.BoolVar(&s.plainHTTP, "plain-http", false, "serve without TLS, also off loopback")
	flags.StringVar(&s.htpasswd, "htpasswd", "", "ask for a password, from this `file` of bcrypt hashes")
	flags.IntVar(&s.settings.MaxConnections, "max-connections", 512, "connections to serve at once; others wait")
	flags.DurationVar(&s.settings.StallTimeout, "stall-timeout", time.Minute,
		"drop a client that reads nothing for this long")
	flags.BoolVar(&s.settings.Verbose, "verbose", false,
		"write a line on standard error for each request, with no secret")
	cmd.RunE = func(cmd *cobra.Command, paths []string) (err error) {
		s.how.Paths = paths
		if len(paths) == 0 {
			s.how.Paths, err = s.configuredFolder()
		}
		if err = cmp.Or(s.check(), err); err != nil {
			return err
		}
		return s.serve(cmd.Context())
	}
	return cmd
}

// configuredFolder is the first folder among the mirror and its replicas.
func (s *serveFlags) configuredFolder() ([]string, error) {
	if _, err := os.Stat(s.config); errors.Is(err, fs.ErrNotExist) && s.config != "-" {
		return nil, usage("there is no %s: name a folder mirror or an archive to serve", s.config)
	}
	cfg, err := s.loadConfig(s.config)
	if err != nil {
		return nil, err
	}
	for _, mirror := range append([]config.Mirror{cfg.Mirror}, cfg.Replicas...) {
		if mirror.Layout == "" {
			continue
		}
		if _, err := os.Stat(mirror.Layout); errors.Is(err, fs.ErrNotExist) {
			return nil, usage("the folder %s does not exist yet: run `fixarch publish` first", mirror.Layout)
		}
		return []string{mirror.Layout}, nil
	}
	return nil, usage("the mirror of %s is the registry %s: name a folder mirror or an archive to serve",
		s.config, cfg.Mirror)
}

func (s *serveFlags) check() error {
	hasOwn := s.tlsCert != "" || s.tlsKey != ""
	hasTLS := hasOwn || s.tlsDir != ""
	_, _, err := net.SplitHostPort(s.listen)
	switch {
	case err != nil:
		return usage("--listen %q: write it like 127.0.0.1:5000, or :5000 for every address", s.listen)
	case s.settings.MaxConnections < 1 || s.settings.StallTimeout <= 0:
		return usage("--max-connections and --stall-timeout must be more than 0")
	case hasOwn && s.tlsDir != "", hasTLS && s.plainHTTP:
		return usage("give only one of --tls-cert, --tls-dir and --plain-http")
	case hasOwn && (s.tlsCert == "" || s.tlsKey == ""):
		return usage("--tls-cert and --tls-key go together: give both")
	case (s.tlsDir == "") != (len(s.hosts) == 0):
		return usage("--tls-dir and --host go together: the certificate in that folder is made for that name")
	case !hasTLS && !s.plainHTTP && !loopback.Is(s.listen):
		return usage("--listen %s can be reached from other machines: give --tls-dir and --host, "+
			"--tls-cert and --tls-key, or --plain-http", s.listen)
	}
	return nil
}

func (s *serveFlags) serve(ctx context.Context) error {
	daemon.Starting()
	log := daemon.NewLog(func(line string) { s.report("%s", line) })
	defer log.Close()
	s.settings.Log = log
	// What is quick to fail comes before the check of an archive, which can take minutes.
	if err := s.readPasswords(); err != nil {
		return usage("--htpasswd: %w", err)
	}
	if err := s.readCertificate(); err != nil {
		return usage("%w", err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.listen)
	if err != nil {
		return fmt.Errorf("%w: give another address or port with --listen", err)
	}
	defer func() { _ = listener.Close() }()
	options := pipeline.Options{Keyring: &keyring{app: s.app}, Events: func(e pipeline.Event) { log.Print(e.Text) }}
	server, err := pipeline.NewServer(ctx, options, s.how)
	if err != nil {
		return err
	}
	defer server.Close()
	log.Print(fmt.Sprintf("serving %s at %s", text.Plural(server.Names(), "name"), s.address(listener)))
	daemon.Ready()
	return daemon.Serve(ctx, listener, server, s.settings)
}

func (s *serveFlags) readPasswords() (err error) {
	if s.htpasswd == "" {
		return nil
	}
	if s.plainHTTP && !loopback.Is(s.listen) {
		s.settings.Log.Print("warning: with --plain-http, passwords cross the network in the clear")
	}
	s.settings.Passwords, err = daemon.ReadPasswords(s.htpasswd, s.settings.Log)
	return err
}

func (s *serveFlags) readCertificate() (err error) {
	if s.tlsDir != "" {
		if err := s.provideCertificate(); err != nil {
			return err
		}
	}
	if s.tlsCert == "" {
		return nil
	}
	s.settings.Certificate, err = daemon.ReadCertificate(s.tlsCert, s.tlsKey, s.settings.Log)
	return err
}

func (s *serveFlags) provideCertificate() (err error) {
	for i, host := range s.hosts {
		if s.hosts[i], err = daemon.ParseHost(host); err != nil {
			return fmt.Errorf("--host: %w", err)
		}
	}
	authority := daemon.Authority(s.tlsDir)
	if err := authority.Provide(s.hosts, time.Now()); err != nil {
		return fmt.Errorf("--tls-dir: %w", err)
	}
	s.tlsCert, s.tlsKey = authority.CertFile(), authority.KeyFile()
	s.settings.Log.Print("clients must trust the CA in " + authority.CAFile())
	return nil
}

// address is where clients find the names.
func (s *serveFlags) address(listener net.Listener) string {
	address := listener.Addr().String()
	if len(s.hosts) > 0 {
		_, port, _ := net.SplitHostPort(address)
		address = net.JoinHostPort(s.hosts[0], port)
	}
	address = path.Join(address, strings.TrimSpace(s.how.Prefix))
	if s.settings.Certificate == nil {
		return "http://" + address
	}
	return "https://" + address
}
