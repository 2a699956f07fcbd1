package diagnose

import (
	"path"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/platforms"
)

// Published is one tag of an entry of images.yaml, with what the entry's settings have made of it.
type Published struct {
	Target config.Target
	lock.Entry
}

// Needless is what an entry of images.yaml has, and none of its tags has a use for. Whatever may have one is left out.
type Needless struct {
	Patch bool
	// Files are the targets of a patch that is otherwise in use.
	Files []string
	Allow []config.Allowance
}

// FindNeedless takes all the tags of one entry.
func FindNeedless(settings *config.Image, tags []Published) (n Needless) {
	n.Allow = filter.Without(settings.Allow, func(a config.Allowance) bool {
		// Only an audit of workloads finds the first, and only a verify may find the second.
		return a.Code == finding.RunAsNonRoot || a.Code == finding.MissingEnv && len(settings.Env) > 0 ||
			slices.ContainsFunc(tags, func(t Published) bool { return mayAccept(a, t.Findings) })
	})
	if settings.Patch == nil || slices.ContainsFunc(tags, Published.hasUnpatchedFault) {
		return n
	}
	if n.Patch = !slices.ContainsFunc(tags, Published.isPatched); n.Patch {
		return n
	}
	for at, file := range settings.Patch.Files {
		if !slices.ContainsFunc(tags, func(t Published) bool { return t.needsFile(at) }) {
			n.Files = append(n.Files, file.Target)
		}
	}
	return n
}

// mayAccept allows for the files that the findings only count.
func mayAccept(a config.Allowance, findings []finding.Finding) bool {
	accepted := filter.Where(findings, func(f finding.Finding) bool { return f.Code == a.Code && f.Accepted != "" })
	byPlatform := filter.GroupBy(accepted, func(f finding.Finding) string { return f.Platform })
	return slices.ContainsFunc(accepted, a.Accepts) ||
		slices.ContainsFunc(byPlatform, func(same []finding.Finding) bool { return len(same) >= maxFiles })
}

func (t Published) isPatched() bool {
	return slices.ContainsFunc(t.Platforms, func(p lock.Platform) bool { return p.Patch != nil })
}

// hasUnpatchedFault reports whether a platform was rebuilt or given up, so that a patch may have been tried on it.
func (t Published) hasUnpatchedFault() bool {
	return slices.ContainsFunc(t.Platforms, func(p lock.Platform) bool {
		hasFinding := func(f finding.Finding) bool { return f.Platform == p.Platform }
		return p.Action == Rebuild || p.Action == LeaveOut && slices.ContainsFunc(t.Findings, hasFinding)
	})
}

// needsFile is about the patch's file at a position. A program that was right for its platform may have another fault,
// whose finding then names it.
func (t Published) needsFile(at int) bool {
	return slices.ContainsFunc(t.Platforms, func(p lock.Platform) bool {
		platform, err := platforms.Parse(p.Platform)
		if p.Patch == nil || err != nil {
			return p.Patch != nil
		}
		target := t.Target.Image.Patch.For(VersionTag(t.Target), platform).Files[at].Target
		blamed := slices.ContainsFunc(t.Findings, func(f finding.Finding) bool {
			isForeign := f.Code == finding.WrongBinary || f.Code == finding.MixedBinaries
			return f.Platform == p.Platform && !isForeign && strings.Contains(f.Path+f.Message, "/"+path.Base(target))
		})
		return slices.ContainsFunc(p.Patch.Files, func(f lock.PatchFile) bool {
			return f.Path == target && (f.Was == "" || f.Was == lock.Native && blamed)
		})
	})
}
