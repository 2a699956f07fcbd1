package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"runtime/debug"

	"golang.org/x/term"

	"github.com/fixarch/fixarch/internal/await"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/signing"
)

// keyring gives the pipeline cosign's signers and verifiers.
type keyring struct {
	*app
	roots signing.Roots
}

func (k *keyring) Signers(
	ctx context.Context, s config.Signing, client *http.Client,
) (signers []pipeline.Signer, err error) {
	// Opening a key takes 64 MB, which would otherwise set the pace of garbage collection for the run.
	defer debug.FreeOSMemory()
	if s.Key != "" {
		signer, err := signing.NewKeySigner(ctx, signing.Key{
			Ref: s.Key, Rekor: s.Rekor, Client: client,
			Password: func() ([]byte, error) { return k.askPassword(ctx, "Password of the signing key") },
		})
		if err != nil {
			return nil, err
		}
		signers = append(signers, signer)
	}
	if s.Keyless {
		signer, err := signing.NewKeylessSigner(ctx, signing.Keyless{
			Fulcio: s.Fulcio, Rekor: s.Rekor, TrustedRoot: s.TrustedRoot,
			Identity: s.Identity, Issuer: s.Issuer, Client: client,
		})
		if err != nil {
			return nil, err
		}
		signers = append(signers, signer)
	}
	return signers, nil
}

// Unattended reports whether Signers will not ask for a password.
func (k *keyring) Unattended() bool {
	_, given := os.LookupEnv("COSIGN_PASSWORD")
	stdin, isFile := k.stdin.(*os.File)
	return given || !isFile || !isTerminal(stdin)
}

func (k *keyring) Verifier(ctx context.Context, trust config.Trust) (pipeline.Verifier, error) {
	verifier, err := k.roots.NewVerifier(ctx, signing.Trust(trust))
	if err != nil {
		return nil, err
	}
	return verifier, nil
}

var errNoTerminal = errors.New("the key has a password, and there is no terminal to ask on")

func (a *app) askPassword(ctx context.Context, prompt string) ([]byte, error) {
	file, ok := a.stdin.(*os.File)
	if !ok {
		return nil, errNoTerminal
	}
	state, err := term.GetState(int(file.Fd()))
	if err != nil {
		return nil, errNoTerminal
	}
	_, _ = fmt.Fprintf(a.stderr, "%s: ", prompt)
	defer func() { _, _ = fmt.Fprintln(a.stderr) }()
	password, err := await.Result(ctx, func() ([]byte, error) { return term.ReadPassword(int(file.Fd())) })
	if err != nil && ctx.Err() != nil { // echo is still off
		return nil, errors.Join(context.Cause(ctx), term.Restore(int(file.Fd()), state))
	}
	return password, err
}
