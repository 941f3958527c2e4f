package host

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// ReadTree reads a captured host: sys, proc/sys and, if it is there, ip-addr.json.
func ReadTree(fsys fs.FS) (*Facts, error) {
	root := dir{fsys, "."}
	if !root.sub("sys").exists() {
		return nil, errors.New("it has no sys folder; name the folder that holds sys")
	}
	links, addressesKnown, err := treeLinks(root)
	if err != nil {
		return nil, err
	}
	facts := Read(fsys, links)
	facts.AddressesKnown = addressesKnown
	facts.Hostname = root.text("proc/sys/kernel/hostname")
	facts.Tuning = ReadTuning(fsys, facts)
	return facts, nil
}

// Read completes links, which have what netlink tells of them, from sysfs.
func Read(fsys fs.FS, links []Interface) *Facts {
	root := dir{fsys, "."}
	slices.SortFunc(links, func(a, b Interface) int { return text.CompareNames(a.Name, b.Name) })
	facts := &Facts{Interfaces: links, AddressesKnown: true}
	facts.Nodes, facts.CoresPerNode = readNodes(root.sub("sys/devices/system"))
	ports, portless := readPorts(root)
	matchPorts(root.sub("sys/class/net"), facts.Interfaces, ports)
	for _, p := range ports {
		facts.Ports = append(facts.Ports, p.Port)
	}
	facts.Portless = portless
	return facts
}
