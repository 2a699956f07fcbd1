package diagnose

import (
	"fmt"
	"maps"

	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/image"
)

// checkRecipe applies what the recipe and `env` ask of the config.
func (r *reporter) checkRecipe(program *File, process image.Process) {
	checks := r.policy.Checks
	wanted := r.policy.Env.For(r.Platform)
	if program != nil && r.Platform.Runs(program.Platform) {
		if line := checks.LineOf(program.Executable); line != "" && checks.Line() != "" && line != checks.Line() {
			r.reportProblem(Problem{Code: finding.WrongVersion, Path: program.Path,
				Message: fmt.Sprintf("the tag says %s, but %s is version %s", checks.Tag, program.Path, line)})
		}
		for name, value := range checks.Env(program.Platform, program.Executable) {
			_, overridden := wanted[name]
			if has, _ := process.Getenv(name); has == value || overridden {
				continue
			}
			if r.report(finding.MissingEnv, program.Path, "%s does not start on %s without %s=%s",
				program.Path, program.Platform.Architecture, name, value) {
				wanted[name] = value
			}
		}
	}
	maps.DeleteFunc(wanted, func(name, value string) bool {
		has, set := process.Getenv(name)
		return set && has == value
	})
	r.Env = wanted
}
