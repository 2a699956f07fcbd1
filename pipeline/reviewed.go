package pipeline

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/namespace"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/resolve/portable"
	"github.com/fixarch/fixarch/pipeline/internal/run"
)

// inputsOf is what a plan records of an image, so that a publish can be held to it.
func inputsOf(cfg *config.Config, source resolve.Image) *Inputs {
	entry, image := source.Entry, source.Image
	overwrite := image.Overwrite == nil || *image.Overwrite
	// The lock's fingerprint leaves out what decides only how a result is published.
	settings := fmt.Sprintln(entry.Settings, cfg.HistoryOf(image), overwrite, signingSettings(cfg))
	return &Inputs{Settings: digest.FromString(settings), SourceDigest: entry.SourceDigest, Parts: entry.Parts}
}

// signingSettings say who signs, and what.
func signingSettings(cfg *config.Config) string {
	s, paths := cfg.Signing, portable.Paths{ConfigFile: cfg.File}
	if s == nil {
		return ""
	}
	return fmt.Sprintf("%q %t %q %q", []string{paths.Path(s.Key), paths.Path(s.SecondKey), s.Fulcio, s.Rekor},
		s.Keyless, s.Identities, s.Formats)
}

// reviewed is a plan that a publish is held to.
type reviewed struct {
	config *config.Config
	paths  portable.Paths
	// byName has the plan's images under their first name, and tags their sources' tags by repository.
	byName  map[string]*Image
	tags    map[string][]string
	sources []string
	// refresh means that the plan lets rebuilds take newer base images.
	refresh bool
}

// readPlan fails for anything but a whole plan of this config. The options it gives are for the plan's own images,
// unless they choose others.
func readPlan(data []byte, cfg *config.Config, options Options) (*reviewed, Options, error) {
	report, err := parsePlan(data)
	if err != nil {
		return nil, options, err
	}
	r := &reviewed{
		config: cfg, paths: portable.Paths{ConfigFile: cfg.File},
		byName: map[string]*Image{}, tags: map[string][]string{}, refresh: report.Refresh,
	}
	for _, image := range report.Images {
		r.sources = append(r.sources, image.Source)
		if len(image.Names) > 0 {
			r.byName[image.Names[0].Reference] = image
		}
		if at := strings.LastIndex(image.Source, ":"); at >= 0 {
			r.tags[image.Source[:at]] = append(r.tags[image.Source[:at]], image.Source[at+1:])
		}
	}
	if len(options.Only) == 0 {
		options.Only = report.Only
	}
	if options.Shard.Count == 0 && report.Shard != "" {
		if _, err := fmt.Sscanf(report.Shard, "%d/%d", &options.Shard.Index, &options.Shard.Count); err != nil {
			return nil, options, run.Usage("the plan is damaged, since %q is not a shard: plan again", report.Shard)
		}
	}
	return r, options, r.checkConfig(report)
}

func parsePlan(data []byte) (*Report, error) {
	const howToPlan = "write it with `fixarch plan --report plan.json`"
	report := &Report{}
	switch err := json.Unmarshal(text.Decode(data), report); {
	case report.Version > reportVersion:
		return nil, run.Usage("the plan has version %d, which needs a newer fixarch: this one reads version %d",
			report.Version, reportVersion)
	case err != nil:
		return nil, run.Usage("the plan is not a whole JSON report (%w): %s", err, howToPlan)
	case report.Version != reportVersion || report.Images == nil || slices.Contains(report.Images, nil):
		return nil, run.Usage("the plan is not a report of fixarch's: %s", howToPlan)
	case report.Command != "plan":
		return nil, run.Usage("the plan is a report of %q, and not of plan: %s", report.Command, howToPlan)
	}
	for _, image := range report.Images {
		if image.Inputs == nil && isPublishable(image) {
			return nil, run.Usage("the plan does not say what %s is made from, as those of earlier releases do not: %s",
				image.Source, howToPlan)
		}
		if !hasValidDigests(image) {
			return nil, run.Usage("the plan is damaged, since %s has an invalid digest: %s", image.Source, howToPlan)
		}
	}
	return report, nil
}

func isPublishable(image *Image) bool {
	return slices.Contains([]Status{Healthy, Mended, Copied}, image.Status)
}

func hasValidDigests(image *Image) bool {
	digests := []digest.Digest{image.Digest, image.SourceDigest}
	if in := image.Inputs; in != nil {
		digests = slices.AppendSeq(append(digests, in.Settings, in.SourceDigest), maps.Values(in.Parts))
	}
	for _, name := range image.Names {
		digests = append(digests, name.Previous)
	}
	return !slices.ContainsFunc(digests, func(d digest.Digest) bool { return d != "" && d.Validate() != nil })
}

// checkConfig fails if the plan has another mirror, or an image that the config lacks.
func (r *reviewed) checkConfig(report *Report) error {
	const advice = "publish it with the file that it was made from, or plan again"
	if mirror := r.paths.Mirror(r.config.Mirror).String(); report.Mirror != mirror {
		return run.Usage("the plan is from another config file: it is for the mirror %s, and %s names %s; %s",
			report.Mirror, r.config.File, mirror, advice)
	}
	sources, selected := map[string]bool{}, map[*config.Image][]string{}
	cfg := *r.config
	cfg.Images = namespace.Expand(r.config, r.Repositories)
	for i := range cfg.Images {
		if image := &cfg.Images[i]; image.Tags.IsSelector() || image.IsNamespace() {
			selected[image] = r.Tags(image)
			sources[r.paths.Ref(image.Source).String()] = true // one that failed has no tag
		}
	}
	targets, err := cfg.Targets(selected)
	if err != nil {
		return err
	}
	for _, target := range targets {
		sources[r.paths.Ref(target.Source).String()] = true
	}
	for _, image := range report.Images {
		if !sources[image.Source] {
			return run.Usage("the plan is from another config file: it has %s, and %s does not; %s",
				image.Source, r.config.File, advice)
		}
	}
	return nil
}

// Repositories gives those of a namespace's host from which the plan takes images.
func (r *reviewed) Repositories(entry *config.Image) (repositories []string) {
	for _, source := range r.sources {
		if ref, err := config.ParseReference(source); err == nil && ref.Host == entry.Source.Host {
			repositories = append(repositories, ref.Repository)
		}
	}
	return repositories
}

// Tags gives those that a selector chose for the plan.
func (r *reviewed) Tags(image *config.Image) []string {
	return image.Tags.Select(filter.SortedSet(r.tags[r.paths.Ref(image.Source).String()]))
}
