package portable

import (
	"net/url"
	"strconv"

	"github.com/fixarch/fixarch/pipeline/config"
)

// Patch lists a patch's settings as rows of text, each led by its key. Locks keep their hash.
func (p Paths) Patch(patch *config.Patch) (rows [][]string) {
	if patch == nil {
		return nil
	}
	if base := patch.Base; base != nil {
		rows = append(rows, []string{"patch-base", base.From, base.To})
	}
	for _, f := range patch.Files {
		rows = append(rows, []string{
			"patch-file", f.Target, f.Image, WithoutSecrets(f.URL), p.Path(f.File), f.Path,
			strconv.FormatBool(f.Remove), strconv.FormatBool(f.Add),
		})
		for _, sum := range f.SHA256 {
			rows = append(rows, []string{"patch-sha256", sum.Platform.String(), sum.Hex})
		}
		if f.Go != nil {
			rows = append(rows, []string{"patch-go", p.Path(WithoutSecrets(f.Go.Source)), f.Go.Toolchain, f.Go.LDFlags})
		}
	}
	return rows
}

// WithoutSecrets drops a URL's password and query, and leaves any other text as it is.
func WithoutSecrets(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return address
	}
	u.User, u.RawQuery = nil, ""
	return u.String()
}
