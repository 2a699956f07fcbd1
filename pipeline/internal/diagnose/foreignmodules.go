package diagnose

import (
	"fmt"
	"path"
	"slices"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose/shell"
)

// loadsModule reports whether a module is for the platform and its C library.
func (s Sibling) loadsModule(m Module) bool {
	return s.Platform.Runs(m.Platform) && s.Libc.loads(m.Libc)
}

// foreignModules finds one module for each package that has no build for the platform.
func foreignModules(own Sibling, siblings []Sibling) (problems []Problem) {
	settled := map[[2]string]bool{}
	for _, m := range filter.Where(own.Modules, own.loadsModule) {
		settled[m.key()] = true
	}
	for _, m := range own.Modules {
		if settled[m.key()] || m.isOptional() {
			continue
		}
		settled[m.key()] = true
		built, wanted := m.Platform.String(), own.Platform.String()
		if own.Platform.Runs(m.Platform) {
			built, wanted = m.Libc.String(), "the image's "+own.Libc.String()
		}
		p := Problem{Code: finding.ForeignModule, Path: m.Path, OnSibling: moduleOnSibling(m, siblings)}
		p.Message = fmt.Sprintf("%s is a %s module for %s, and has no counterpart for %s",
			m.Path, m.Language, built, wanted)
		switch certainty, mayStart := own.Languages[m.Language]; {
		case certainty > shell.Possible:
			p.Message = fmt.Sprintf("the image starts %s; %s", m.Language, p.Message)
		case mayStart:
			p.Message = fmt.Sprintf("the image may start %s; %s", m.Language, p.Message)
			p.Uncertain = p.OnSibling == ""
		default:
			p.Uncertain = true
		}
		problems = append(problems, p)
	}
	return problems
}

func moduleOnSibling(m Module, siblings []Sibling) string {
	for _, sibling := range siblings {
		isCounterpart := func(other Module) bool { return other.key() == m.key() && sibling.loadsModule(other) }
		if at := slices.IndexFunc(sibling.Modules, isCounterpart); at >= 0 {
			return sibling.has(sibling.Modules[at].Path)
		}
	}
	return ""
}

// missingModules finds the packages that have one native module on a sibling, and none here. Where a package has
// several, some are often for one processor alone.
func missingModules(own Sibling, siblings []Sibling) (problems []Problem) {
	settled := map[[2]string]bool{}
	for _, m := range own.Modules {
		settled[m.owner()] = settled[m.owner()] || own.loadsModule(m) || !m.isOptional()
	}
	for _, sibling := range siblings {
		needed := filter.Without(filter.Where(sibling.Modules, sibling.loadsModule), Module.isOptional)
		for _, modules := range filter.GroupBy(needed, Module.owner) {
			m := modules[0]
			names := filter.Map(modules, func(m Module) string { return withoutPlatform(path.Base(m.Path)) })
			if settled[m.owner()] || len(filter.Distinct(names)) > 1 {
				continue
			}
			settled[m.owner()] = true
			problems = append(problems, Problem{
				Code: finding.ModuleMissing, Path: m.Path, OnSibling: sibling.has(m.Path),
				Message: fmt.Sprintf("a %s package lacks its one native module, %s", m.Language, path.Base(m.Path)),
			})
		}
	}
	return problems
}
