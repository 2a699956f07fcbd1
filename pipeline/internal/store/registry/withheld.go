package registry

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// markWithheld recognises the refusal to serve an attachment, and notes it. Harbor's rule against unsigned images
// exempts signatures, and neither attestations nor SBOMs.
func (r *repository) markWithheld(err error, ref string) error {
	if !store.HasStatus(err, http.StatusPreconditionFailed) {
		return err
	}
	_, suffix, _ := digesttag.Parse(ref)
	_, isReferrer := r.host.referrers.Load(ref)
	name := r.name.String() + ":" + ref
	switch {
	case isReferrer:
		name = r.name.String() + "@" + ref
	case suffix != ".att" && suffix != ".sbom":
		return err
	}
	r.host.client.withheld.Store(name, true)
	return fmt.Errorf("%w: %w", store.ErrWithheld, err)
}

// Withheld lists the attachments that registries have refused to serve in this run.
func (c *Client) Withheld() (names []string) {
	for name := range c.withheld.Range {
		names = append(names, name.(string))
	}
	slices.Sort(names)
	return names
}
