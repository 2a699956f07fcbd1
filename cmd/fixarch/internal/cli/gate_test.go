//go:build unix

package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline/config"
)

func TestAGatesCommandGetsWordsAndNoSecret(t *testing.T) {
	t.Setenv("COSIGN_PASSWORD", "hunter2")
	t.Setenv("KEY", "hunter3")
	t.Setenv("OTHER", "kept")
	const show = `sh -c 'printf "[%s]" "$@" "$COSIGN_PASSWORD$KEY$OTHER"; exit 3' - registry:{image} "a {platform}" $HOME * '|' "\d\"" a\ b`
	gate := Must(newCommandGate(show, time.Minute, &config.Signing{Key: "env://KEY"}))
	for platform, want := range map[string]string{"linux/arm/v7": "linux/arm/v7", "linux/$(id)": "unknown/unknown"} {
		said := fmt.Sprint(gate.Check(t.Context(), "m/app@sha256:1", platform))
		if want := "exit status 3\n[registry:m/app@sha256:1][a " + want + `][$HOME][*][|][\d"][a b][kept]`; !strings.HasSuffix(said, want) {
			t.Errorf("got %q, want %q", said, want)
		}
	}
}

func TestAGateCannotSignForTheMirror(t *testing.T) {
	for name, value := range map[string]string{
		"NEW": "key", "VAULT_TOKEN": "vault", "BAO_TOKEN": "bao", "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "oidc",
	} {
		t.Setenv(name, value)
	}
	const show = `sh -c 'echo $NEW $VAULT_TOKEN $BAO_TOKEN $ACTIONS_ID_TOKEN_REQUEST_TOKEN; false'`
	for want, signing := range map[string]config.Signing{
		"key vault bao oidc": {Key: "cosign.key"},
		"vault bao oidc":     {Key: "cosign.key", SecondKey: "env://NEW"},
		"key oidc":           {Key: "hashivault://mirror"},
		"key vault bao":      {Keyless: true},
		"key":                {Keyless: true, Key: "cosign.key", SecondKey: "openbao://mirror"},
	} {
		said := fmt.Sprint(Must(newCommandGate(show, time.Minute, &signing)).Check(t.Context(), "image", "linux/amd64"))
		if _, got, _ := strings.Cut(said, "\n"); got != want {
			t.Errorf("with %+v the gate saw %q, want %q", signing, got, want)
		}
	}
}

func TestAGateHasLimits(t *testing.T) {
	check := func(command string, timeout time.Duration) string {
		return fmt.Sprint(Must(newCommandGate(command, timeout, nil)).Check(t.Context(), "image", "linux/amd64"))
	}
	if said := check(`sh -c 'sleep 600 & wait'`, 50*time.Millisecond); !strings.Contains(said, "did not end within 50ms") {
		t.Errorf("a gate that hangs: %q", said)
	}
	said := check(`sh -c 'echo first; head -c 9000000 /dev/zero; printf "last \377" >&2; false'`, time.Minute)
	if len(said) > 3*gateOutputBytes || !strings.Contains(said, "\nfirst") || !strings.HasSuffix(said, "last \uFFFD") {
		t.Errorf("a gate that floods gave %d bytes", len(said))
	}
	if said := check("true", time.Minute); said != "<nil>" {
		t.Errorf("a gate that passes: %q", said)
	}
}

func TestAGateThatCannotWorkIsRefusedAtOnce(t *testing.T) {
	for command, want := range map[string]string{
		"": "is not a command", "sh 'open": "is not a command", "no-such-scanner {image}": "install it",
		"true {image} | false": "uses no shell", "true >file": "uses no shell", "true;false": "uses no shell",
		"true\nfalse": "uses no shell", "! true": "uses no shell", "A=b true": "uses no shell", "true &": "uses no shell",
	} {
		if _, err := newCommandGate(command, time.Minute, nil); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %q", command, err, want)
		}
	}
}
