package resolve

import (
	"encoding/json"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/internal/redact"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
)

// Entry is what the lock should say of each of a target's names, apart from the result.
func (r Resolver) Entry(target config.Target, present []Part) lock.Entry {
	entry := lock.Entry{
		Source: r.LockedSource(target.Source), Rules: diagnose.Rules,
		Settings: r.fingerprint(withoutCredentials(target)), SettingsWithCredentials: r.fingerprint(target),
		ForeignLayers: r.Config.CopiesForeignLayers(),
	}
	for _, p := range present {
		entry.InPlace = entry.InPlace || p.InPlace != ""
		if p.isWhole() {
			entry.SourceDigest = p.Digest
			continue
		}
		if entry.Parts == nil {
			entry.Parts = map[string]digest.Digest{}
		}
		entry.Parts[p.Platform.String()] = p.Digest
	}
	return entry
}

// LockedSource leaves the host out, since it may be the mirror's or differ across an air gap.
func (r Resolver) LockedSource(source config.Reference) string {
	source.Digest = ""
	if source.Host == "" {
		return r.paths().Ref(source).String()
	}
	if source.Host == r.Config.Mirror.Host {
		source.Repository = strings.TrimPrefix(source.Repository, r.Config.Mirror.Prefix+"/")
	}
	return strings.TrimSuffix(source.Repository+":"+source.Tag, ":")
}

// fingerprint covers the settings that decide what an image becomes. Locks keep
// it, so a setting that is not used must add nothing.
func (r Resolver) fingerprint(target config.Target) digest.Digest {
	var lines []string
	add := func(key string, values ...string) {
		if slices.ContainsFunc(values, func(value string) bool { return value != "" }) {
			line, _ := json.Marshal(append([]string{key}, values...)) //nolint:errchkjson // strings always encode
			lines = append(lines, string(line))
		}
	}
	settings, paths := target.Image, r.paths()
	add("pin", target.Source.Digest.String())
	if t := settings.Tags; t.IsSelector() {
		add("selector", t.Semver, strings.Join(t.Match, "\n"), strings.Join(t.Exclude, "\n"), strconv.Itoa(t.Latest))
	}
	add("strategy", string(settings.Strategy))
	for _, p := range settings.Platforms.Required {
		add("platform", p.String())
	}
	for _, p := range settings.Platforms.IfPresent {
		add("platform-if-present", p.String())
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
	if recipe := settings.Recipe; recipe != nil {
		add("recipe", recipe.Name, recipe.From, recipe.Releases,
			paths.Path(recipe.Source), paths.Image(recipe.Base), paths.Image(recipe.Toolchain))
		add("dockerfile", paths.Path(recipe.Context), recipe.Dockerfile, recipe.Target)
		for _, name := range slices.Sorted(maps.Keys(recipe.Args)) {
			add("arg", name, recipe.Args[name])
		}
	}
	for _, row := range paths.Patch(diagnose.PolicyOf(target).Patch) {
		add(row[0], row[1:]...)
	}
	if trust := settings.Verify; trust != nil {
		add("verify", keyText(trust.Key), trust.Identity, trust.Issuer, keyText(trust.TrustedRoot))
		add("verify-identity-match", trust.IdentityMatch)
		if trust.Hash != "sha256" {
			add("verify-hash", trust.Hash)
		}
	}
	if r.Config.KeepsOriginals(settings) {
		add("originals", "true")
	}
	if !r.CarriesAttachments() {
		add("attachments", "false")
	}
	if !r.Config.KeepsAttestations(settings) {
		add("attestations", "false")
	}
	if r.Config.CopiesForeignLayers() {
		add("foreign-layers", "copy")
	}
	return digest.FromString(strings.Join(lines, "\n"))
}

var httpScheme = regexp.MustCompile(`(?i)https?://`)

// withoutCredentials is a target whose HTTP tokens can be rotated, and whose hash does not give them away.
// Locks have always hashed other addresses whole.
func withoutCredentials(target config.Target) config.Target {
	if target.Image.Recipe != nil {
		settings, recipe := *target.Image, *target.Image.Recipe
		for _, address := range []*string{&recipe.Releases, &recipe.Source, &recipe.Context} {
			if httpScheme.MatchString(*address) {
				*address = redact.URLs(*address)
			}
		}
		target.Image, settings.Recipe = &settings, &recipe
	}
	return target
}

// CarriesAttachments reports whether upstream's signatures and the like go to the mirror.
func (r Resolver) CarriesAttachments() bool {
	return r.Config.Attachments == nil || *r.Config.Attachments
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

// LockGaps says, without contacting anybody, where the lock does not cover the targets.
func (r Resolver) LockGaps(targets []config.Target) (gaps []string) {
	for _, target := range targets {
		wanted := r.Entry(target, nil)
		for _, name := range target.Names {
			switch entry, found := r.Lock.Names[name]; {
			case !found && target.Image.Overwrite != nil && !*target.Image.Overwrite:
				gaps = append(gaps,
					name+" is not in it; a tag that `overwrite: false` holds at another digest never is")
			case !found:
				gaps = append(gaps, name+" is not in it")
			case entry.Latest().Source != wanted.Source:
				gaps = append(gaps, name+" was made from "+entry.Latest().Source)
			case !wanted.HasSettings(entry.Latest().Settings):
				gaps = append(gaps, "the settings of "+name+" have changed")
			}
		}
	}
	const maxShown = 20
	return text.FirstFew(gaps, maxShown)
}
