package workload

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/document"
)

var (
	argumentPattern = regexp.MustCompile(`[^\s"']+(["'][^\s"']+)?`)
	// writingVerbs are the commands of image tools whose arguments name an image to write.
	writingVerbs = []string{"push", "tag", "copy", "cp", "build", "bud", "sign", "attest", "delete", "rmi"}
)

// command is what the earlier words of a command line say about the next.
type command struct {
	// flag is the word before, if that awaits a value.
	flag   string
	writes bool
}

// readCommand reads a command line, as a list or as one text, or a list of NAME=VALUE.
func (f *finder) readCommand(n *document.Node, p place) {
	var c command
	for _, item := range n.List() {
		if !f.mayRead(item) {
			return
		}
		if item.Kind != document.Scalar {
			f.walk(item, p)
			continue
		}
		arguments := f.split(item.Whole(), argumentPattern)
		for _, argument := range arguments {
			name, value := c.next(argument)
			inner := p.under(name)
			inner.objection = cmp.Or(inner.objection, c.objection(name, value != argument, len(arguments) == 1))
			if strings.Contains(value.Text(), "param") && outputName.MatchString(name) {
				noteParameters(f.parameters.pushed, value.Text())
			}
			f.readValue(value, inner)
		}
	}
}

// next gives the value in an argument, and the name that it has there or in the word before.
func (c *command) next(argument document.Excerpt) (name string, value document.Excerpt) {
	text, flag := argument.Text(), c.flag
	c.flag = ""
	if name, rest, assigns := strings.Cut(text, "="); assigns {
		return name, argument.Slice(len(text)-len(strings.TrimLeft(rest, `"'`)), len(text))
	}
	if strings.HasPrefix(text, "-") || text == "image:" {
		c.flag = strings.TrimSuffix(text, ":")
	}
	c.writes = c.writes || slices.Contains(writingVerbs, text)
	return flag, argument
}

// objection says why a value is not taken, if it is not. A word of a longer text needs a name that speaks for it.
func (c *command) objection(name string, assigns, standsAlone bool) string {
	isFlag := strings.HasPrefix(name, "-")
	switch {
	case isFlag && assigns, mentionsImage(name) && (isFlag || assigns):
		return ""
	case c.writes:
		return "the command may write it"
	case !standsAlone:
		return inScript
	}
	return ""
}
