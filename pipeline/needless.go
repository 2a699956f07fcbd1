package pipeline

import (
	"fmt"
	"maps"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/run"
)

// mentionNeedless has one note for each of the run's entries of images.yaml that has a `patch` or an `allow` to spare.
// The lock speaks for the tags that the run has not judged.
func (r *command) mentionNeedless() {
	now := &lock.File{Names: maps.Clone(r.Lock.Names)}
	maps.Copy(now.Names, r.Entries())
	selected := r.Resolver().SelectedIn(now)
	all, _ := r.Config.Targets(selected) // choosing the images has found any mistake
	targets := map[*config.Image][]config.Target{}
	for _, target := range all {
		targets[target.Image] = append(targets[target.Image], target)
	}
	for _, tasks := range filter.GroupBy(r.Tasks, func(t *run.Task) *config.Image { return t.Target.Image }) {
		settings := tasks[0].Target.Image
		if settings.Patch == nil && len(settings.Allow) == 0 || settings.Verbatim() ||
			len(filter.Where(tasks, (*run.Task).Failed)) > 0 {
			continue
		}
		if tags := r.asPublished(targets[settings], now); len(tags) > 0 {
			r.noteNeedless(settings, diagnose.FindNeedless(settings, tags))
		}
	}
}

// asPublished gives nothing unless every target has been judged with its present settings.
func (r *command) asPublished(targets []config.Target, in *lock.File) (tags []diagnose.Published) {
	for _, target := range targets {
		wanted := r.Resolver().Entry(target, nil)
		entry := in.Names[target.Names[0]].Latest()
		if entry.Source != wanted.Source || !wanted.HasSettings(entry.Settings) {
			return nil
		}
		tags = append(tags, diagnose.Published{Target: target, Entry: entry})
	}
	return tags
}

func (r *command) noteNeedless(settings *config.Image, n diagnose.Needless) {
	var spare []string
	if n.Patch {
		spare = append(spare, "The patch is not used: no platform is missing, has an error that it could repair, "+
			"or has a foreign file that it replaces.")
	}
	for _, file := range n.Files {
		spare = append(spare, fmt.Sprintf("The patch need not replace %s: it is right for its platform already.", file))
	}
	for _, a := range n.Allow {
		what := strings.TrimSuffix(fmt.Sprintf("%s at %s", a.Code, a.Path), " at ")
		spare = append(spare, fmt.Sprintf("The `allow` of %s accepts no finding.", what))
	}
	if len(spare) > 0 {
		r.Note("%s, on line %d of %s, has a setting that no longer applies. %s",
			r.Paths.Ref(settings.Source), settings.Line, r.Config.File, strings.Join(spare, " "))
	}
}
