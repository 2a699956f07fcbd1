package pipeline_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/opencontainers/go-digest"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/recipes"
)

// counting lists the errors that stand, with the advice for each.
func counting(o outcome) (text string) {
	for _, f := range o.Images[0].Findings {
		if f.Counts() {
			text += fmt.Sprintf("%s: %s\n", f.Code, f.Next)
		}
	}
	return text
}

func TestAFailedRepairIsNotAdvisedAgain(t *testing.T) {
	w := newWorld(t)
	mislabelled := TinyImage(s390x, "1")
	mislabelled.Config = amd64
	w.up.Push("app:1", List(mislabelled.Build(), withWrongBinary("1").Children[1]))
	w.write("app/Dockerfile", "FROM scratch\n")
	w.config("images: {source: '${UP}/app:1', run: [/app], platforms: [s390x, arm64], recipe: {context: app}}")
	w.builder.OnRun = func(run recipes.Run) (ran recipes.Ran, _ error) {
		if run.Platform.Architecture == "arm64" {
			ran.Failure = "ended with status 1"
		}
		return ran, nil
	}
	failedRun := call(w, pipeline.Publish, pipeline.PublishOptions{Run: true}).is(pipeline.Faulty)
	w.has(failedRun.finding(finding.RunFailed).Next, "output")
	w.lacks(counting(failedRun), "`recipe`", "fixarch publish")

	w.builder.OnBuild = func(*recipes.Build) (Manifest, map[string]digest.Digest, error) {
		return Manifest{}, nil, errors.New("the build failed")
	}
	w.lacks(counting(w.publish().is(pipeline.Failed)), "`recipe`", "fixarch publish")
}

func TestPublishDoesNotAdvisePublishWhereItsSettingsForbidARepair(t *testing.T) {
	w := newWorld(t)
	mislabelled := TinyImage(arm64, "1")
	mislabelled.Config = amd64
	pin := w.up.Push("app:1", List(mislabelled.Build())).Digest
	for settings, want := range map[string]string{
		"source: '${UP}/app@" + pin.String() + "', names: 'app:pin'": "Add its tag",
		"source: '${UP}/app:1', strategy: copy":                      "`strategy: copy`",
		"source: '${UP}/app:1', strategy: keep":                      "`strategy: keep`",
	} {
		w.config("images: {" + settings + "}")
		advice := w.publish().finding(finding.ConfigMismatch).Next
		w.has(advice, want)
		w.lacks(advice, "fixarch publish")
	}
}

func TestEveryKindOfMissingSourceSaysThatAnotherRunWillNotHelp(t *testing.T) {
	w := newWorld(t)
	w.up.Push("app:1", TinyList("1", amd64))
	for _, source := range []string{"${UP}/app:2", "${UP}/app@" + TinyList("2", amd64).Digest.String(), "./no.tar", "oci:./no"} {
		w.config("images: [{source: '" + source + "', names: ['app:1']}]")
		w.has(w.publish().is(pipeline.Failed).Images[0].Error, "running again will not help")
	}
}
