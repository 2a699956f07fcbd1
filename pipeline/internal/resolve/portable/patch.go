package portable

import (
	"net/url"
	"strconv"

	"github.com/fixarch/fixarch/internal/redact"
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
			"patch-file", f.Target, f.Image, hashed(f.URL), p.Path(f.File), f.Path,
			strconv.FormatBool(f.Remove), strconv.FormatBool(f.Add),
		})
		for _, sum := range f.SHA256 {
			rows = append(rows, []string{"patch-sha256", sum.Platform.String(), sum.Hex})
		}
		if f.Go != nil {
			rows = append(rows, []string{"patch-go", p.Path(hashed(f.Go.Source)), f.Go.Toolchain, f.Go.LDFlags})
		}
	}
	return rows
}

// hashed is an address as locks have always hashed it: without its secrets if it is a URL with a host, and else whole.
func hashed(address string) string {
	if u, err := url.Parse(address); err != nil || u.Host == "" {
		return address
	}
	return redact.URL(address)
}
