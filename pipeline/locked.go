package pipeline

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/lock"
	"github.com/fixarch/fixarch/platforms"
)

// lockedSource leaves the host out, since it may be the mirror's or differ across an air gap.
func (r *run) lockedSource(source config.Reference) string {
	source.Digest = ""
	if source.Host == "" {
		return r.portable(source).String()
	}
	if source.Host == r.config.Mirror.Host {
		source.Repository = strings.TrimPrefix(source.Repository, r.config.Mirror.Prefix+"/")
	}
	return strings.TrimSuffix(source.Repository+":"+source.Tag, ":")
}

// fingerprint covers the settings that decide what an image becomes. Locks keep
// it, so a setting that is not used must add nothing.
func (j *job) fingerprint() digest.Digest {
	var lines []string
	add := func(key string, values ...string) {
		if slices.ContainsFunc(values, func(value string) bool { return value != "" }) {
			line, _ := json.Marshal(append([]string{key}, values...)) //nolint:errchkjson // strings always encode
			lines = append(lines, string(line))
		}
	}
	settings := j.Image
	add("pin", j.Source.Digest.String())
	if t := settings.Tags; t.IsSelector() {
		add("selector", t.Semver, strings.Join(t.Match, "\n"), strings.Join(t.Exclude, "\n"), strconv.Itoa(t.Latest))
	}
	add("strategy", string(settings.Strategy))
	for _, p := range settings.Platforms.Required {
		add("platform", p.String())
	}
	if settings.Platforms.Others {
		add("platform", "others")
	}
	for _, tag := range settings.PlatformTags {
		add("platform-tag", tag.Platform.String(), tag.Template)
	}
	for _, v := range settings.Env {
		add("env", v.Platform.String(), v.Name, v.Value)
	}
	for _, a := range settings.Allow {
		add("allow", string(a.Code), a.Path, a.Reason)
	}
	if r := settings.Recipe; r != nil {
		add("recipe", r.Name, r.From, r.Releases, j.portablePath(r.Source), j.portableImage(r.Base), j.portableImage(r.Toolchain))
		add("dockerfile", j.portablePath(r.Context), r.Dockerfile, r.Target)
		for _, name := range slices.Sorted(maps.Keys(r.Args)) {
			add("arg", name, r.Args[name])
		}
	}
	if trust := settings.Verify; trust != nil {
		add("verify", keyText(trust.Key), trust.Identity, trust.Issuer, keyText(trust.TrustedRoot))
	}
	if !j.carriesAttachments() {
		add("attachments", "false")
	}
	return digest.FromString(strings.Join(lines, "\n"))
}

// keyText is a public key's content where it can be had, so that a replaced key is noticed.
func keyText(ref string) string {
	if variable, found := strings.CutPrefix(ref, "env://"); found {
		ref = os.Getenv(variable)
	} else if content, err := os.ReadFile(ref); err == nil {
		ref = string(content)
	}
	return strings.Join(strings.Fields(ref), " ")
}

// entry is what the lock should say of each name, apart from the result.
func (j *job) entry() lock.Entry {
	entry := lock.Entry{Source: j.lockedSource(j.Source), SourceDigest: j.result.SourceDigest, Settings: j.fingerprint(), Rules: diagnose.Rules}
	for _, p := range j.present() {
		if p.platform != (platforms.Platform{}) {
			if entry.Parts == nil {
				entry.Parts = map[string]digest.Digest{}
			}
			entry.Parts[p.platform.String()] = p.digest
		}
	}
	return entry
}

// record notes the result for the names that now hold it.
func (j *job) record(names []*name) {
	entry := j.entry()
	entry.Digest, entry.Findings, entry.Notes = j.result.Digest, j.result.Findings, j.lasting
	for _, p := range j.result.Platforms {
		entry.Platforms = append(entry.Platforms, lock.Platform{
			Platform: p.Platform, Action: string(p.Action), List: p.List, Config: p.Config, Executables: p.Executables,
			SourceDigest: p.SourceDigest, Digest: p.Digest, Build: (*lock.Build)(p.Build),
		})
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, n := range names {
		j.entries[n.text] = entry
	}
}

// recall fills the result in from the lock.
func (j *job) recall(entry lock.Entry) {
	j.result.Digest, j.result.SourceDigest, j.result.Findings = entry.Digest, entry.SourceDigest, append(j.result.Findings, entry.Findings...)
	j.remember(entry.Notes...)
	for _, p := range entry.Platforms {
		j.result.Platforms = append(j.result.Platforms, Platform{
			Platform: p.Platform, Action: Action(p.Action), List: p.List, Config: p.Config, Executables: p.Executables,
			SourceDigest: p.SourceDigest, Digest: p.Digest, Build: (*Build)(p.Build),
		})
	}
	j.markMended()
}

func (j *job) lockedPlatform(platform platforms.Platform) lock.Platform {
	for _, n := range j.names {
		for _, p := range j.lock.Names[n.text].Platforms {
			if p.Platform == platform.String() && p.Build != nil {
				return p
			}
		}
	}
	return lock.Platform{}
}

// checkLockCovers is --locked's first step, before anything is contacted.
func (r *run) checkLockCovers(jobs []*job) error {
	var gaps []string
	for _, j := range jobs {
		wanted := j.entry()
		for _, n := range j.names {
			switch entry, found := r.lock.Names[n.text]; {
			case !found && j.Image.Overwrite != nil && !*j.Image.Overwrite:
				gaps = append(gaps, n.text+" is not in it; a tag that `overwrite: false` holds at another digest never is")
			case !found:
				gaps = append(gaps, n.text+" is not in it")
			case entry.Source != wanted.Source:
				gaps = append(gaps, n.text+" was made from "+entry.Source)
			case entry.Settings != wanted.Settings:
				gaps = append(gaps, "the settings of "+n.text+" have changed")
			}
		}
	}
	if len(gaps) == 0 {
		return nil
	}
	const mostShown = 20
	if len(gaps) > mostShown {
		gaps = append(gaps[:mostShown], fmt.Sprintf("and %d more", len(gaps)-mostShown))
	}
	return usage("%s does not cover %s; publish once without --locked to update it:\n  %s", r.Lock, r.config.File, strings.Join(gaps, "\n  "))
}

// matchesLock reports whether source, settings and mirror are all as the lock
// says, and notes what is not.
func (j *job) matchesLock(ctx context.Context) (bool, error) {
	wanted, first, same := j.entry(), j.lock.Names[j.names[0].text], true
	for _, n := range j.names {
		entry, found := j.lock.Names[n.text]
		sameSource := entry.Source == wanted.Source && entry.SourceDigest == wanted.SourceDigest && maps.Equal(entry.Parts, wanted.Parts)
		same = same && sameSource && entry.Settings == wanted.Settings && entry.Rules == wanted.Rules && entry.Digest == n.held && entry.Digest == first.Digest
		if !found {
			continue
		}
		if !sameSource {
			j.note("The source has moved since the lock was written, from %s.", cmp.Or(entry.SourceDigest.String(), entry.Source))
		}
		if entry.Settings != wanted.Settings {
			j.note("The settings have changed since the lock was written.")
		}
		if n.held != "" && n.held != entry.Digest {
			j.note("The mirror's %s held %s, and the lock says %s.", n.text, n.held, entry.Digest)
		}
	}
	for _, p := range first.Platforms {
		platform, err := platforms.Parse(p.Platform)
		if !same || p.Build == nil || err != nil || j.Image.Recipe == nil {
			continue
		}
		_, record, err := j.planBuild(ctx, platform)
		if err != nil {
			return false, err
		}
		if same = record.Inputs == p.Build.Inputs && !j.Refresh; !same && !j.Refresh {
			j.note("The recipe or its context has changed since the lock was written.")
		}
	}
	return same, nil
}

// saveLock keeps what was finished, even if the run was stopped.
func (r *run) saveLock() error {
	if r.Lock == "" || r.Locked {
		return nil
	}
	if err := lock.Update(r.Lock, r.entries, r.Shard.Count > 0); err != nil {
		return fmt.Errorf("the mirror is up to date as reported, but the lock could not be written: %w; name another file with --lock, or use --locked", err)
	}
	return nil
}
