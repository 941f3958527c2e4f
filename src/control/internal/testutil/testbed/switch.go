package testbed

// Switches is the place that holds every switch, as a bridge of that name.
func (n *Network) Switches() *Host { return n.switches }

// SwitchPort names the switch's end of an interface's cable.
func (n *Network) SwitchPort(h *Host, iface string) string { return n.ports[h.Name+"/"+iface] }
