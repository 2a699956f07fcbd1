package git_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/fixarch/fixarch/internal/git"
	"github.com/fixarch/fixarch/internal/testkit/fixture"
)

func TestOfGitsOwnListOnlySettingsArePassedOn(t *testing.T) {
	for _, name := range strings.Fields(fixture.Must(git.Runner{}.Run(t.Context(), "rev-parse", "--local-env-vars"))) {
		t.Setenv(name, "set")
		if passed := slices.Contains(git.Environ(), name+"=set"); passed != strings.HasPrefix(name, "GIT_CONFIG") {
			t.Errorf("%s is passed on: %t", name, passed)
		}
	}
}
