package ucx

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/native"
)

var uct struct {
	Components     func(list **uintptr, count *uint32) status          `c:"uct_query_components"`
	QueryComponent func(component uintptr, attr *componentAttr) status `c:"uct_component_query"`

	ReadDomainConfig func(component, prefix, file uintptr, config *uintptr) status            `c:"uct_md_config_read"`
	OpenDomain       func(component uintptr, name string, config uintptr, md *uintptr) status `c:"uct_md_open"`
	CloseDomain      func(md uintptr)                                                         `c:"uct_md_close"`

	Resources func(md uintptr, list **resource, count *uint32) status `c:"uct_md_query_tl_resources"`

	PrintSettings func(out uintptr, prefix string, flags, tables, filter uintptr) `c:"ucs_config_parser_print_all_opts"`

	SettingTables  uintptr `c:"ucs_config_global_list"`
	ReleaseNothing uintptr `c:"ucs_config_release_nop"`
}

// Probe asks UCX which network devices it can use, and with settings also which
// variables it reads and finds set. It changes the environment and frees
// nothing, so it is for a process that then exits.
func Probe(settings bool) host.Library {
	env := os.Environ()
	modules := "UCX_MODULES=ib,mlx5,efa"
	if settings {
		modules += ",rdmacm,cma,knem,xpmem" // loaded for their variables, never opened
	}
	native.SetenvDefault(modules)
	native.Setenv("UCX_LOG_FILE=stderr", "UCX_LOG_LEVEL=warn") // keep out of stdout and of the engine's log file
	lib, err := load(&uct)
	if errors.Is(err, native.ErrAbsent) {
		return host.Library{Absent: true}
	} else if err != nil {
		return host.Library{Failure: err.Error()}
	}

	p := probe{Library: host.Library{Path: lib.Path(), Version: common.Version()}}
	onLog(logStop, func(message string) { p.log = append(p.log, message) })
	_ = listInterfacesOnce() // if it fails, the answer is the same but slower
	if err := p.components(); err != nil {
		p.Failure = err.Error()
	}
	p.Complaints = p.drainLog()
	if settings {
		p.readSettings(env)
	}
	slices.Sort(p.Components)
	slices.SortFunc(p.Offers, func(a, b host.Offer) int {
		return cmp.Or(cmp.Compare(a.Device, b.Device), cmp.Compare(a.Transport, b.Transport))
	})
	p.Offers = slices.Compact(p.Offers)
	return p.Library
}

type probe struct {
	host.Library
	log []string
}

func (p *probe) drainLog() []string {
	log := p.log
	p.log = nil
	slices.Sort(log)
	return slices.Compact(log)
}

func (p *probe) complain(err error) {
	if err != nil {
		p.log = append(p.log, err.Error())
	}
}

func (p *probe) components() error {
	var list *uintptr
	var count uint32
	if err := uct.Components(&list, &count).err("list the components"); err != nil {
		return err
	}
	for _, component := range unsafe.Slice(list, count) {
		// Asking for more than the name already makes a component look for devices.
		attr := componentAttr{fieldMask: componentFieldName}
		p.complain(uct.QueryComponent(component, &attr).err("name a component"))
		if name := unix.ByteSliceToString(attr.name[:]); name == "ib" || name == "tcp" {
			p.Components = append(p.Components, name)
			p.complain(p.domains(component, name))
		}
	}
	return nil
}

// domains opens each memory domain of a component: one for tcp, one for each RDMA device.
func (p *probe) domains(component uintptr, name string) error {
	attr := componentAttr{fieldMask: componentFieldCount}
	if err := uct.QueryComponent(component, &attr).err("count the devices of " + name); err != nil || attr.count == 0 {
		return err
	}
	// UCX lists the devices again and is not told the array's size, so leave room for ones that have just appeared.
	domains := make([]domainName, attr.count+256)
	attr.fieldMask, attr.domains = componentFieldCount|componentFieldDomains, &domains[0]
	if err := uct.QueryComponent(component, &attr).err("list the devices of " + name); err != nil {
		return err
	}
	var config uintptr
	if err := uct.ReadDomainConfig(component, 0, 0, &config).err("read the settings of " + name); err != nil {
		return err
	}
	for _, domain := range domains[:attr.count] {
		p.complain(p.offers(component, unix.ByteSliceToString(domain.name[:]), config))
	}
	return nil
}

func (p *probe) offers(component uintptr, domain string, config uintptr) error {
	var md uintptr
	if err := uct.OpenDomain(component, domain, config, &md).err("open " + domain); err != nil {
		return err
	}
	defer uct.CloseDomain(md)
	var list *resource
	var count uint32
	if err := uct.Resources(md, &list, &count).err("list the transports of " + domain); err != nil {
		return err
	}
	for _, r := range unsafe.Slice(list, count) {
		if r.deviceType == deviceTypeNet {
			p.Offers = append(p.Offers, host.Offer{
				Transport: unix.ByteSliceToString(r.transport[:]),
				Device:    unix.ByteSliceToString(r.device[:]),
			})
		}
	}
	return nil
}
