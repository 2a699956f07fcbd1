// Package await waits for calls that do not watch a context.
package await

import "context"

// Result gives what call returns, or the context's cause if that ends first. The call is then left to finish by itself.
// If the context has already ended, the call is not made.
func Result[T any](ctx context.Context, call func() (T, error)) (none T, err error) {
	if err := context.Cause(ctx); err != nil {
		return none, err
	}
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}
