package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fixarch/fixarch/internal/safefile"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/signing"
)

func (a *app) keygenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "keygen",
		Short: "Make a signing key in cosign's format",
		Long: `Keygen writes a private key, and its public half beside it with the suffix
.pub. It never writes over a file. The password is COSIGN_PASSWORD; without
that it is asked for on a terminal, and empty elsewhere.`,
		Example: `  fixarch keygen
  fixarch keygen --key mirror.key`,
		Args: cobra.NoArgs,
	}
	key := cmd.Flags().String("key", "cosign.key", "the private key's `file`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if strings.Contains(*key, "://") {
			return usage("keygen writes only files, such as cosign.key: " +
				"make a key in a KMS with `cosign generate-key-pair --kms URI`")
		}
		public := (&config.Signing{Key: *key}).PublicKeyRef()
		if public == *key || public == "" {
			return usage("--key names the private key's file, such as cosign.key")
		}
		for _, name := range []string{*key, public} {
			if _, err := os.Lstat(name); err == nil {
				return usage("%s exists already: keep it, or name another file with --key", name)
			}
		}
		password, err := a.newPassword(cmd.Context())
		if err != nil {
			return err
		}
		privatePEM, publicPEM, err := signing.GenerateKey(password)
		if err != nil {
			return usage("%w", err)
		}
		if err := safefile.Create(*key, privatePEM, 0o600); err != nil {
			return usage("%w", err)
		}
		if err := safefile.Create(public, publicPEM, 0o644); err != nil {
			return usage("%w", err)
		}
		_, err = fmt.Fprintf(a.stdout, "Wrote %s, which must stay private, and %s.\n", *key, public)
		return err
	}
	return cmd
}

func (a *app) newPassword(ctx context.Context) ([]byte, error) {
	if password, given := os.LookupEnv("COSIGN_PASSWORD"); given {
		return []byte(password), nil
	}
	password, err := a.askPassword(ctx, "Password for the new key")
	if errors.Is(err, errNoTerminal) {
		a.report("COSIGN_PASSWORD is not set, so the key has an empty password")
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	again, err := a.askPassword(ctx, "Once more")
	if err == nil && !bytes.Equal(password, again) {
		return nil, usage("the passwords differ: run keygen again")
	}
	return password, err
}
