package security

import (
	"crypto/x509"
	"net"

	"google.golang.org/grpc/credentials"
)

// serverConn is an open connection whose other end is a server. Its streams last for months, so it is not enough to
// check each new call: it is closed when its authority is no longer trusted. A rightful server then connects again.
type serverConn struct {
	net.Conn
	raw   net.Conn // closing this one never waits for the peer
	chain []*x509.Certificate
	id    *Identity
}

func (c *serverConn) Close() error {
	c.id.mu.Lock()
	delete(c.id.servers, c)
	c.id.mu.Unlock()
	return c.Conn.Close()
}

// track notes a connection if its other end is a server. Checked is what its handshake went by.
func (id *Identity) track(secured, raw net.Conn, info credentials.AuthInfo, checked *material) net.Conn {
	state, _ := info.(credentials.TLSInfo) // a failed handshake has none
	chain := state.State.PeerCertificates
	if roleOf(chain) != Server {
		return secured
	}
	c := &serverConn{Conn: secured, raw: raw, chain: chain, id: id}
	id.mu.Lock()
	defer id.mu.Unlock()
	id.servers[c] = true
	if checked != id.inUse {
		id.closeUntrusted()
	}
	return c
}

// closeUntrusted ends the connections that a handshake would now refuse. The caller holds the lock.
func (id *Identity) closeUntrusted() {
	closed := 0
	for c := range id.servers {
		if id.inUse.verify(c.chain, x509.ExtKeyUsageAny) != nil {
			c.raw.Close()
			delete(id.servers, c)
			closed++
		}
	}
	if closed > 0 {
		id.log.WithField("connections", closed).Info("closed the connections to servers under a former certificate")
	}
}
