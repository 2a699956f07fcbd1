package registry

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// connections bounds the sockets of a run, to whichever host and with whichever TLS settings.
type connections struct {
	open      chan struct{}
	closeIdle func()
	waiters   atomic.Int64
}

func (c *connections) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if err := c.acquire(ctx); err != nil {
		return nil, err
	}
	release := sync.OnceFunc(func() { <-c.open })
	dialer := net.Dialer{Timeout: 15 * time.Second, KeepAlive: 30 * time.Second}
	conn, err := dialer.DialContext(ctx, network, address)
	if err != nil {
		release()
		return nil, err
	}
	return &countedConn{conn, release}, nil
}

// acquire closes idle connections while it waits, since they may be another host's.
func (c *connections) acquire(ctx context.Context) error {
	select {
	case c.open <- struct{}{}:
		return nil
	default:
	}
	c.waiters.Add(1)
	defer c.waiters.Add(-1)
	for {
		select {
		case c.open <- struct{}{}:
			return nil
		case <-time.After(20 * time.Millisecond):
			c.closeIdle()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

type countedConn struct {
	net.Conn
	release func()
}

func (c *countedConn) Close() error {
	defer c.release()
	return c.Conn.Close()
}
