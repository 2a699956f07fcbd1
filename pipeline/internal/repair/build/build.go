// Package build is a run's access to its builder, which rebuilds images and starts
// them for smoke tests. Only the stages that may use the builder are given one.
package build

import (
	"context"
	"errors"
	"net/http"

	"golang.org/x/sync/semaphore"

	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/store/registry"
	"github.com/fixarch/fixarch/platforms"
	"github.com/fixarch/fixarch/recipes"
)

// maxAtOnce bounds the builds and smoke tests of a run.
const maxAtOnce = 4

// Builder is pipeline.Builder.
type Builder interface {
	Native(ctx context.Context, target platforms.Platform) (platforms.Platform, error)
	Build(ctx context.Context, build *recipes.Build, dir string) (recipes.Built, error)
	Run(ctx context.Context, run recipes.Run) (recipes.Ran, error)
}

// Staging is a temporary folder that the builder can read.
type Staging interface {
	Dir() (string, error)
	Stage(ctx context.Context, n *image.Node, listener stage.Progress) (recipes.Layout, error)
	// Subfolder is for what need not last as long as the run. remove deletes it.
	Subfolder() (sub Staging, remove func())
}

// Network fetches what builds need, with the run's registry settings.
type Network interface {
	store.Readers
	Downloads() *http.Client
	Login(host string) (registry.Login, error)
	PlainHTTPHosts() []string
}

// Service is the builder, shared by all of a run's images.
type Service struct {
	builder Builder
	// staging has the bases, which images share, and own what is of use to one image alone.
	staging, own Staging
	network      Network
	slots        *semaphore.Weighted
}

// NewService makes the Service of a run. builder is nil if the options have none.
func NewService(builder Builder, staging Staging, network Network) *Service {
	return &Service{
		builder: builder, staging: staging, own: staging, network: network, slots: semaphore.NewWeighted(maxAtOnce),
	}
}

// ForImage is the service for one image. done deletes its results, once they are on the mirror.
func (s *Service) ForImage() (service *Service, done func()) {
	forImage := *s
	forImage.own, done = s.staging.Subfolder()
	return &forImage, done
}

// Dir is a temporary folder that lasts as long as the results of builds do.
func (s *Service) Dir() (string, error) { return s.own.Dir() }

// acquire waits for a slot of the builder.
func (s *Service) acquire(ctx context.Context) (release func(), err error) {
	if s.builder == nil {
		return nil, errors.New("no builder is set in the options")
	}
	if s.slots.Acquire(ctx, 1) != nil {
		return nil, context.Cause(ctx)
	}
	return func() { s.slots.Release(1) }, nil
}
