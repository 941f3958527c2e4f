package config

import (
	"math"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// Transport is transport_config: the control plane's certificates.
type Transport struct {
	Insecure      bool
	CA, Cert, Key string
}

func defaultTransport(role string) Transport {
	const dir = "/etc/daos/certs/"
	return Transport{CA: dir + "daosCA.crt", Cert: dir + role + ".crt", Key: dir + role + ".key"}
}

func (t *Transport) keys() keys {
	return keys{
		"transport_config.allow_insecure":  plain(&t.Insecure, Boolean),
		"transport_config.ca_cert":         plain(&t.CA, oneLine),
		"transport_config.cert":            plain(&t.Cert, oneLine),
		"transport_config.key":             plain(&t.Key, oneLine),
		"transport_config.client_cert_dir": unused,
	}
}

// Control is daos_control.yml, which dmg reads.
type Control struct {
	Name       string
	Port       uint16   // of the hosts that name none
	Hosts      []string // host:port
	HostsGiven bool     // by the file or a variable; otherwise Hosts is this host
	Transport  Transport
}

// ParseControl reads dmg's config. It is usable unless a finding is an error.
func ParseControl(source Source) (*Control, finding.List) {
	c := &Control{Name: DefaultSystem, Port: DefaultPort, Transport: defaultTransport("admin")}
	hosts := []Value[string]{{V: "localhost"}}
	d := &decoder{}
	d.load(source, join(c.Transport.keys(), keys{
		"name":     plain(&c.Name, oneLine),
		"port":     plain(&c.Port, number[uint16](1, math.MaxUint16)),
		"hostlist": list(&hosts, oneLine),
	}))
	c.Hosts = d.hosts(hosts, c.Port)
	c.HostsGiven = len(hosts) == 0 || hosts[0].Written()
	return c, d.result()
}
