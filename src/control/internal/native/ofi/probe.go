package ofi

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/native"
)

// components are the core providers that a scan asks, each with the providers
// of its own that an engine can use.
var components = []struct {
	name      string
	providers []string
}{
	{"efa", []string{"efa"}},
	{"tcp", []string{"tcp", "tcp;ofi_rxm"}},
	{"verbs", []string{"verbs;ofi_rxm"}},
}

// Probe asks libfabric which network devices it can use, and with settings also
// which variables it reads. It changes the environment and frees nothing, so it
// is for a process that then exits.
func Probe(settings bool) host.Library {
	lib, err := load()
	if errors.Is(err, native.ErrAbsent) {
		return host.Library{Absent: true}
	} else if err != nil {
		return host.Library{Failure: err.Error()}
	}
	version := fi.Version()
	answer := host.Library{Path: lib.Path(), Version: fmt.Sprintf("%d.%d", version>>16, version&0xffff)}
	if answer.Components, err = builtComponents(); err != nil {
		answer.Failure = err.Error()
		return answer
	}

	// The verbs provider reads all of /proc/kallsyms before it looks for devices.
	rdmaDevices, _ := os.ReadDir("/sys/class/infiniband")
	for _, c := range components {
		if !slices.Contains(answer.Components, c.name) || c.name != "tcp" && len(rdmaDevices) == 0 {
			continue
		}
		list, err := query(c.name, endpointRDM, capTagged)
		if err != nil {
			answer.Complaints = append(answer.Complaints, err.Error())
		}
		answer.Offers = append(answer.Offers, offers(list, c.providers)...)
	}
	if len(rdmaDevices) > 0 {
		answer.UnsolicitedWriteRecv = unsolicitedWriteRecv()
	}
	if settings {
		answer.Variables = variables()
	}
	return answer
}

func builtComponents() ([]string, error) {
	var list *info
	code := fi.GetInfo(min(fi.Version(), apiVersion), nil, nil, providersOnly, nil, &list)
	if code < 0 && code != errNoData {
		return nil, check("list the providers", code)
	}
	var names []string
	for _, c := range components {
		for i := range list.all {
			if i.providerName() == c.name {
				names = append(names, c.name)
			}
		}
	}
	return slices.Compact(names), nil
}

func offers(list *info, providers []string) []host.Offer {
	var found []host.Offer
	for i := range list.all {
		offer := host.Offer{Transport: i.providerName(), Device: i.domainName()}
		if ip := i.sourceIP(); ip.IsValid() && strings.HasPrefix(offer.Transport, "verbs") {
			offer.Address = ip.String()
		}
		if slices.Contains(providers, offer.Transport) {
			found = append(found, offer)
		}
	}
	slices.SortFunc(found, func(a, b host.Offer) int {
		return cmp.Or(
			cmp.Compare(a.Transport, b.Transport), cmp.Compare(a.Device, b.Device), cmp.Compare(a.Address, b.Address))
	})
	return slices.Compact(found)
}

func variables() []string {
	var list *param
	var count int32
	if fi.GetParams(&list, &count) != 0 {
		return nil
	}
	var names []string
	for _, p := range unsafe.Slice(list, count) {
		names = append(names, unix.BytePtrToString(p.name))
	}
	slices.Sort(names)
	return slices.Compact(names)
}
