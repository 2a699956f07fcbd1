package diagnose

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/platforms"
)

// Original is the config that a rebuilt platform should keep: that of the image it replaces, or else a sibling's.
type Original struct {
	Platform platforms.Platform
	Process  image.Process
}

// ConfigDrift reports how a rebuilt platform starts differently from its original. It gives one finding or none.
func (p Policy) ConfigDrift(platform platforms.Platform, now image.Process, original Original) []finding.Finding {
	was := original.Process
	var fatal, changes []string
	switch {
	case isRoot(now.User) && !isRoot(was.User):
		fatal = append(fatal, fmt.Sprintf("it runs as root, and not as %q", was.User))
	case now.User != was.User && (!isRoot(now.User) || groupOf(now.User) != groupOf(was.User)):
		changes = append(changes, fmt.Sprintf("its user is %q, and not %q", now.User, was.User))
	}
	if command := slices.Concat(was.Entrypoint, was.Cmd); len(now.Entrypoint)+len(now.Cmd) == 0 && len(command) > 0 {
		fatal = append(fatal, fmt.Sprintf("it has no command in place of %q", command))
	} else {
		if !slices.Equal(now.Entrypoint, was.Entrypoint) {
			changes = append(changes, fmt.Sprintf("its entrypoint is %q, and not %q", now.Entrypoint, was.Entrypoint))
		}
		if !slices.Equal(now.Cmd, was.Cmd) {
			changes = append(changes, fmt.Sprintf("its command is %q, and not %q", now.Cmd, was.Cmd))
		}
	}
	if dir, wasDir := path.Join("/", now.WorkingDir), path.Join("/", was.WorkingDir); dir != wasDir {
		changes = append(changes, fmt.Sprintf("its working directory is %q, and not %q", dir, wasDir))
	}
	if names := p.changedVariables(platform, now, original); len(names) > 0 {
		changes = append(changes, "these variables are lost, new or changed: "+strings.Join(names, ", "))
	}
	if len(fatal)+len(changes) == 0 {
		return nil
	}

	compared := "the image that it replaces"
	if !original.Platform.Is(platform) {
		compared = "the source's " + original.Platform.String()
	}
	f := finding.New(finding.ConfigDrift, platform.String(), "",
		fmt.Sprintf("the rebuilt image differs from %s: %s", compared, strings.Join(append(fatal, changes...), "; ")))
	if len(fatal) == 0 {
		f.Severity = finding.Warning
	}
	f.Accepted = p.Accepted(f)
	return []finding.Finding{f}
}

func isRoot(user string) bool {
	name, _, _ := strings.Cut(user, ":")
	return name == "root" || strings.Trim(name, "0") == ""
}

// groupOf is a user's group, or "" for root's own group.
func groupOf(user string) string {
	if _, group, _ := strings.Cut(user, ":"); !isRoot(group) {
		return group
	}
	return ""
}

// changedVariables lists the variables that differ. It gives only names, since a value may be a secret. What
// images.yaml or the recipe sets is meant.
func (p Policy) changedVariables(platform platforms.Platform, now image.Process, original Original) (names []string) {
	variables := func(process image.Process) map[string]string {
		values := map[string]string{"PATH": defaultPath} // BuildKit writes it out
		for _, variable := range process.Env {
			name, value, _ := strings.Cut(variable, "=")
			values[name] = value
		}
		return values
	}
	before, after := variables(original.Process), variables(now)
	meant := p.EnvFor(platform, nil)
	maps.Copy(meant, p.Checks.Env(original.Platform, nil))
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after)) {
		oldValue, wasSet := before[name]
		newValue, isSet := after[name]
		if _, isMeant := meant[name]; !isMeant && (wasSet != isSet || oldValue != newValue) {
			names = append(names, name)
		}
	}
	return filter.SortedSet(names)
}
