// Package fault tells the ways in which work on an image can end badly. An image
// that is faulty needs a person; most other errors may pass with the next run.
package fault

import (
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/fixarch/fixarch/internal/limits"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
)

// ErrFaulty ends the work on an image whose findings say why.
var ErrFaulty = errors.New("the image is faulty")

// IfAny is ErrFaulty if one of the findings counts as an error, and else nil.
func IfAny(findings []finding.Finding) error {
	if slices.ContainsFunc(findings, finding.Finding.Counts) {
		return ErrFaulty
	}
	return nil
}

// Refusal is a reason, other than a finding, why an image cannot be made right.
type Refusal struct{ Reason error }

func (r Refusal) Error() string { return r.Reason.Error() }

// Refuse makes a Refusal.
func Refuse(format string, args ...any) error { return Refusal{fmt.Errorf(format, args...)} }

// IsRefusal reports whether err is or wraps a Refusal.
func IsRefusal(err error) bool { return errors.As(err, new(Refusal)) }

// CodeOf names the finding for content that arrived whole and cannot be used.
func CodeOf(err error) (code finding.Code, ok bool) {
	switch {
	case errors.As(err, new(*limits.Error)):
		return finding.LimitExceeded, true
	case errors.As(err, new(*image.FormatError)), errors.As(err, new(*scan.MalformedError)):
		return finding.UnsupportedFormat, true
	}
	return "", false
}

// IsUnusable reports whether CodeOf has a finding for err.
func IsUnusable(err error) bool {
	_, ok := CodeOf(err)
	return ok
}

// Recover turns a panic into an error. Code that parses a stranger's bytes
// defers it, so that a bug there fails one image and not the run.
func Recover(err *error, doing string) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("fixarch crashed while %s: %v; please report this bug, and name the image", doing, cause)
	}
}

// step is an error that says what was being done.
type step struct {
	doing string
	err   error
}

func (s step) Error() string { return s.doing + ": " + s.err.Error() }
func (s step) Unwrap() error { return s.err }

// While says what was being done for an image, which is no part of the error's Cause.
func While(doing string, err error) error { return step{doing, err} }

type caused interface {
	error
	Cause() string
}

// Cause is the same for images that one thing has failed, such as a bad password, a full disk or a builder that
// is down. It is "" if nothing more general than the error is known.
func Cause(err error) string {
	if shared, ok := errors.AsType[caused](err); ok {
		return shared.Cause()
	}
	if s, ok := errors.AsType[step](err); ok {
		return s.err.Error()
	}
	if number, ok := errors.AsType[syscall.Errno](err); ok && number != syscall.ENOENT {
		return number.Error()
	}
	return ""
}
