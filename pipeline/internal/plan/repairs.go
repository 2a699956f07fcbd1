package plan

import (
	"slices"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/platforms"
)

// Repair is what to do with one platform before the image is published.
type Repair struct {
	diagnose.Verdict
	// Source is nil for a platform that the source lacks.
	Source *image.Node
	// Original is the image that a patch starts from: the Source, or a healthy sibling.
	Original *image.Node
	// Docker says that the result takes Docker's media types, as its index has them, and not OCI's.
	Docker bool
	// Locked is how an earlier run built or patched the platform, if one did.
	Locked lock.Platform
}

// Repairs has one for each verdict. source, which may be nil, is the tree that they are about.
func Repairs(source *image.Node, decision diagnose.Decision, tags []resolve.Tag) []Repair {
	leaves := image.Images(source)
	repairs := make([]Repair, len(decision.Verdicts))
	for i, verdict := range decision.Verdicts {
		repairs[i] = Repair{
			Verdict: verdict, Docker: source != nil && image.IsDocker(source.MediaType),
			Locked: LockedBuild(tags, verdict.Platform),
		}
		if i < len(leaves) {
			repairs[i].Source = leaves[i]
		}
		if verdict.Action == diagnose.Patch {
			repairs[i].Original = leaves[verdict.PatchFrom]
		}
	}
	return repairs
}

// LockedBuild finds what the lock says of a platform that was built or patched.
func LockedBuild(tags []resolve.Tag, platform platforms.Platform) lock.Platform {
	for _, tag := range tags {
		for _, p := range tag.Locked.Platforms {
			if p.Platform == platform.String() && (p.Build != nil || p.Patch != nil) {
				return p
			}
		}
	}
	return lock.Platform{}
}

// EarlyUploads says which repositories get a leaf's blobs ahead of the verdict. It holds
// back what a mirror that is right may lack: a run that changes nothing must write nothing.
func EarlyUploads(leaf *image.Node, policy diagnose.Policy, tags []resolve.Tag) (layers, configs []config.Reference) {
	movable := filter.Where(tags, resolve.Tag.Movable)
	repositories := resolve.Repositories(movable)
	platform := leaf.Platform().Respelled()
	switch listed := leaf.EntryPlatform() != nil; {
	case listed && !policy.Wants(platform), policy.Strategy == config.Rebuild:
		return nil, nil
	case !slices.ContainsFunc(tags, func(t resolve.Tag) bool { return t.Current != "" }):
		return repositories, repositories
	case policy.CanRebuild && policy.Strategy == config.Auto, policy.Patch != nil, policy.MayLeaveOut(platform),
		!listed && len(policy.Platforms.Required) > 1:
		return nil, nil
	}
	return repositories, nil
}
