package diagnose

import (
	"maps"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/platforms"
	"github.com/fixarch/fixarch/recipes"
)

// PolicyOf is what images.yaml asks of one image.
func PolicyOf(target config.Target) Policy {
	settings := target.Image
	p := Policy{
		Platforms: settings.Platforms, Strategy: settings.Strategy, CanRebuild: settings.Recipe != nil,
		Patch: settings.Patch, Env: settings.Env, Allow: settings.Allow,
	}
	if settings.Recipe != nil {
		p.Checks = recipes.Checks{Recipe: settings.Recipe.Name, Tag: VersionTag(target)}
	}
	if settings.Verbatim() {
		p.Strategy = config.Copy
	}
	if len(p.Platforms.Required) == 0 && !p.Platforms.Others && len(settings.PlatformTags) > 0 {
		p.Platforms.Others = true
		p.NoneOptional = true
		for _, tag := range settings.PlatformTags {
			p.Platforms.Required = append(p.Platforms.Required, tag.Platform)
		}
	}
	return p
}

// VersionTag is what {tag} and a recipe's version come from: the source's tag, or else the first name's.
func VersionTag(target config.Target) string {
	if target.Source.Tag != "" || len(target.Names) == 0 {
		return target.Source.Tag
	}
	_, tag := config.SplitName(target.Names[0])
	return tag
}

// EnvFor gives the variables that the recipe and images.yaml want. program may be nil.
func (p Policy) EnvFor(platform platforms.Platform, program *platforms.Executable) map[string]string {
	env := map[string]string{}
	maps.Copy(env, p.Checks.Env(platform, program))
	maps.Copy(env, p.Env.For(platform))
	return env
}
