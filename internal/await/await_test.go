package await

import (
	"context"
	"errors"
	"io"
	"testing"
)

var errStopped = errors.New("stopped")

func TestACallsValueAndErrorComeBack(t *testing.T) {
	value, err := Result(t.Context(), func() (string, error) { return "part", io.EOF })
	if value != "part" || !errors.Is(err, io.EOF) {
		t.Errorf("got %q and %v", value, err)
	}
}

func TestTheWaitEndsWithTheContext(t *testing.T) {
	ctx, stop := context.WithCancelCause(t.Context())
	value, err := Result(ctx, func() (string, error) {
		stop(errStopped)
		<-t.Context().Done()
		return "late", nil
	})
	if value != "" || !errors.Is(err, errStopped) {
		t.Errorf("got %q and %v", value, err)
	}
}

func TestNoCallIsMadeOnceTheContextHasEnded(t *testing.T) {
	ctx, stop := context.WithCancelCause(t.Context())
	stop(errStopped)
	_, err := Result(ctx, func() (string, error) {
		t.Error("the call was made")
		return "", nil
	})
	if !errors.Is(err, errStopped) {
		t.Errorf("got %v", err)
	}
}
