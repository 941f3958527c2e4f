package client

import (
	"context"
	"sync"
)

// Session is a lasting connection to one host, or the reason why there is none.
type Session struct {
	Host string
	Conn Conn
	Err  error
}

// Sessions connects to every host, and keeps all connections open until closeAll.
// On the direct route, a host that cannot be reached shows only at its first call.
func (c *Client) Sessions(ctx context.Context, hosts []string) (sessions []Session, closeAll func()) {
	sessions = make([]Session, len(hosts))
	c.each("Connecting", len(hosts), func(i int) {
		conn, err := c.Connect(ctx, hosts[i])
		sessions[i] = Session{Host: hosts[i], Conn: conn, Err: err}
	})
	return sessions, func() {
		var closing sync.WaitGroup
		for _, s := range sessions {
			if s.Err == nil {
				closing.Go(func() { s.Conn.Close() })
			}
		}
		closing.Wait()
	}
}
