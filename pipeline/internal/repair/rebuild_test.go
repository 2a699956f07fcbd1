package repair

import (
	"strings"
	"testing"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
)

func TestAdviceOnARebuiltImageFitsItsRecipe(t *testing.T) {
	builtIn, own := &config.Recipe{Name: "etcd"}, &config.Recipe{Context: "app"}
	for _, c := range []struct {
		recipe *config.Recipe
		code   finding.Code
		want   string
	}{
		{builtIn, finding.WrongVersion, "Correct the recipe"},
		{builtIn, finding.ConfigDrift, "The built-in recipe"},
		{own, finding.ConfigDrift, "in the Dockerfile"},
	} {
		advised := adviseOnRebuilt(c.recipe, []finding.Finding{finding.New(c.code, "linux/arm64", "", "")})
		if got := advised[0].Next; !strings.Contains(got, c.want) {
			t.Errorf("%s with %+v: got %q, want %q in it", c.code, c.recipe, got, c.want)
		}
	}
}
