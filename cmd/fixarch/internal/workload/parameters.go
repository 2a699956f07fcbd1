package workload

import "regexp"

var (
	// parameterKeys hold the parameters of Tekton's and Argo's pipelines.
	parameterKeys = []string{"params", "parameters"}
	parameterUse  = regexp.MustCompile(`\bparam(?:eter)?s(?:\.|\[["'])([\w-]+)`)
	// inputName matches the parameters for what a build starts from or runs in.
	inputName = regexp.MustCompile(`(?i)base|builder|runner|source|src`)
)

// parameters has what one object says of its parameters. A build's parameter may name the image that it pushes, and
// only the steps, which can come later, tell that from one that it pulls.
type parameters struct {
	given []parameter
	// run has the names that a container takes its image from, and pushed those that a builder's flag writes to.
	run, pushed map[string]bool
}

func newParameters() parameters { return parameters{run: map[string]bool{}, pushed: map[string]bool{}} }

type parameter struct {
	name string
	use  Use
}

// noteParameters adds the parameters that a text uses to a set.
func noteParameters(set map[string]bool, text string) {
	for _, match := range parameterUse.FindAllStringSubmatch(text, -1) {
		set[match[1]] = true
	}
}

func (f *finder) settleParameters() {
	for _, given := range f.parameters.given {
		if objection := f.parameters.objectionTo(given); objection != "" {
			f.list(given.use, objection)
		} else {
			f.take(given.use)
		}
	}
	f.parameters = newParameters()
}

func (p parameters) objectionTo(given parameter) string {
	ref := given.use.Reference
	switch {
	case p.pushed[given.name]:
		return isWritten
	case ref.Tag != "" || ref.Digest != "" || p.run[given.name] || inputName.MatchString(given.name):
		return ""
	}
	return "a parameter with no tag is usually where a build pushes: give it a tag if it is pulled"
}
