package scaffold

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
)

// standIns take the place of a variable that is not set yet. The first fits as a host or a path, the second as a port.
var standIns = []string{"variable.invalid", "1"}

// SetMirror reads --mirror, which may hold variables as images.yaml may. It gives those that are not set.
func (r *Request) SetMirror(typed string, lookupEnv func(string) (string, bool)) (unset []string, err error) {
	if !strings.Contains(typed, "${") {
		r.Mirror, err = config.ParseMirror(typed)
		if err != nil && strings.Contains(typed, "$") {
			return nil, errors.New("a variable needs braces: write it like '${MIRROR}'")
		}
		return nil, err
	}
	r.mirrorAsTyped = typed
	file := "mirror: " + quotedAsIs(typed) + "\nimages: example.com/app:1\n"
	for _, standIn := range standIns {
		r.lookupEnv = func(name string) (string, bool) {
			value, set := lookupEnv(name)
			if set || strings.Contains(typed, "${"+name+":-") {
				return value, set
			}
			unset = filter.AppendNew(unset, name)
			return standIn, true
		}
		cfg, readErr := config.Read(strings.NewReader(file), r.File, r.lookupEnv)
		if readErr == nil {
			r.Mirror = cfg.Mirror
			return unset, nil
		}
		if bad, ok := errors.AsType[*config.Error](readErr); ok {
			readErr = fmt.Errorf("with its variables filled in: %s", bad.Problems[0].Message)
		}
		err = cmp.Or(err, readErr)
	}
	return nil, err
}

// mirrorValue is the mirror as the file says it.
func (r Request) mirrorValue() string {
	if r.mirrorAsTyped != "" {
		return quotedAsIs(r.mirrorAsTyped)
	}
	mirror := r.Mirror
	mirror.Layout = r.fromFile(mirror.Layout)
	return scalar(mirror.String())
}
