package election

import (
	"context"
	"net"
	"sync/atomic"
	"time"
)

// Fence cuts a process off from the API server once its lease has run out.
//
// A leader that wakes from a pause learns of its loss from a timer, which races with
// its pending writes. The fence reads the clock itself, just before bytes are sent.
//
// The zero value is open until Run wins the lease. It is safe for concurrent use.
type Fence struct {
	expires atomic.Pointer[time.Time]
}

// Dial connects as client-go does. Writes to the connection fail with ErrLost after the lease.
func (f *Fence) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return fencedConn{conn, f}, nil
}

func (f *Fence) extend(expires time.Time) {
	if f != nil {
		f.expires.Store(&expires)
	}
}

type fencedConn struct {
	net.Conn
	fence *Fence
}

func (c fencedConn) Write(data []byte) (int, error) {
	if expires := c.fence.expires.Load(); expires != nil && !time.Now().Before(*expires) {
		return 0, ErrLost
	}
	return c.Conn.Write(data)
}
