package host

import "net/netip"

// Login is the ssh session that facts were gathered in. Its limits need not be those of the host's services.
type Login struct {
	Address netip.Addr `json:"address,omitzero"` // the host's end of the connection, if known
}

// LoginAddresses is the address that the host was logged in to, if any. It is likely on the control network.
func (f *Facts) LoginAddresses() []netip.Addr {
	if f.Login == nil || !f.Login.Address.IsValid() {
		return nil
	}
	return []netip.Addr{f.Login.Address}
}
