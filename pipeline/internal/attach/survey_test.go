package attach

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// source stands in for a repository whose list has no digest tags. Its clock is synctest's.
type source struct {
	store.Reader
	hidden    map[string]digest.Digest
	listHangs bool
	// A question about the broken digest fails after failsAfter. "" breaks none, and "sha256" all.
	broken     string
	failsAfter time.Duration
}

func (source) Name() config.Reference { return config.Reference{Host: "up.example", Repository: "app"} }

func (source) Referrers(context.Context, digest.Digest) ([]ocispec.Descriptor, error) {
	return nil, store.ErrNoReferrersAPI
}

func (s source) TagsAtOnce(ctx context.Context) ([]string, bool) {
	if s.listHangs {
		<-ctx.Done()
	}
	return []string{"1"}, !s.listHangs
}

func (s source) Resolve(_ context.Context, tag string) (digest.Digest, error) {
	if s.broken != "" && strings.Contains(tag, s.broken) {
		time.Sleep(s.failsAfter)
		return "", errors.New("broken")
	}
	if s.hidden[tag] == "" {
		return "", store.ErrNotFound
	}
	return s.hidden[tag], nil
}

func subject(n int) digest.Digest { return digest.FromString(fmt.Sprint(n)) }

func TestAPagesAnswerIsDroppedOnceItsHostIsSeenToHideTags(t *testing.T) {
	from := source{hidden: map[string]digest.Digest{
		digesttag.Of(subject(1), Attestations): subject(8), digesttag.Of(subject(2), Signatures): subject(9),
	}}
	var f Finder
	for n := range 3 {
		if err := f.Survey(t.Context(), from, []digest.Digest{subject(n)}); err != nil {
			t.Fatal(err)
		}
	}
	if found, err := f.surveyedTags(t.Context(), from, subject(1)); found[Attestations] != subject(8) {
		t.Errorf("got %v, %v", found, err)
	}
}

func TestASurveyIsNotHeldUpForLong(t *testing.T) {
	const images = 20
	for name, c := range map[string]struct {
		from  source
		ended int
	}{
		"by a list that hangs":        {source{listHangs: true}, images},
		"by a first image that hangs": {source{broken: subject(0).Encoded(), failsAfter: time.Hour}, images - 1},
		"by failures, one by one":     {source{broken: "sha256", failsAfter: patience / 2}, images},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var f Finder
				results := make(chan error, images)
				for n := range images {
					go func() { results <- f.Survey(t.Context(), c.from, []digest.Digest{subject(n)}) }()
					synctest.Wait()
				}
				time.Sleep(2 * patience)
				if len(results) != c.ended {
					t.Errorf("%d surveys have ended, want %d", len(results), c.ended)
				}
				for range images {
					if err := <-results; err != nil && c.from.broken == "" {
						t.Error(err)
					}
				}
			})
		})
	}
}
