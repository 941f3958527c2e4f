package ofi

import (
	"fmt"
	"net/netip"
	"os"
	"strings"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/native"
)

// Device says what to open.
type Device struct {
	Provider string // as libfabric names it, such as "verbs;ofi_rxm"
	Domain   string
	IP       netip.Addr // ignored by a provider that has no IP addresses
}

// The library has one log for the process, and keeps a pointer to its logger.
var (
	log       native.Log
	ownLogger logger
)

// start loads the library for traffic.
var start = sync.OnceValue(func() error {
	// The cache would patch mmap to notice unmappings, and our one region stays mapped.
	native.SetenvDefault("FI_MR_CACHE_MONITOR=disabled", "FI_MR_CACHE_MAX_COUNT=0")
	// By default rxm takes a step of a new connection only every 10 ms.
	native.SetenvDefault("FI_OFI_RXM_CM_PROGRESS_INTERVAL=1000")
	if _, err := load(); err != nil {
		return err
	}
	if strings.HasPrefix(os.Getenv("FI_PROVIDER"), "tcp") {
		_ = skipKernelSymbols() // without it the start is only slower
	}
	if os.Getenv("FI_LOG_LEVEL") == "" { // a user who sets it wants the log where it usually is
		captureWarnings()
	}
	return nil
})

// captureWarnings sends the library's warnings to log. Before 1.15 it cannot, and errors have only their code.
func captureWarnings() {
	var api struct {
		Open func(version uint32, name string, attr, size, flags uintptr, opened **object, _ uintptr) int32 `c:"fi_open"`
	}
	var logging *object
	_, err := native.Load(soname, &api)
	if err != nil || api.Open(min(fi.Version(), apiVersion), "logging", 0, 0, 0, &logging, 0) != 0 {
		return
	}
	ownLogger = logger{object: object{class: classLog}, ops: &loggerOps{
		size: unsafe.Sizeof(loggerOps{}),
		log:  purego.NewCallback(func(_, _, _, _, _ uintptr, message *byte) { log.Add(unix.BytePtrToString(message)) }),
	}}
	if logging.bind("log", &ownLogger.object, 0) == nil {
		native.Setenv("FI_LOG_LEVEL=warn") // read at the first query
	}
}

// find returns the library's description of an endpoint on d.
func (d Device) find(kind int32, caps uint64) (*info, error) {
	if err := start(); err != nil {
		return nil, err
	}
	list, err := query(d.Provider, kind, caps)
	if err != nil {
		return nil, log.Explain(err)
	}
	for i := range list.all {
		ip := i.sourceIP()
		if i.providerName() == d.Provider && i.domainName() == d.Domain && (!ip.IsValid() || ip == d.IP.WithZone("")) {
			return i, log.Explain(nil)
		}
	}
	return nil, log.Explain(
		fmt.Errorf("libfabric does not offer %s on %s: `daos_server network scan -v` says why", d.Provider, d.Domain))
}

func (i *info) openFabric() (*fabric, error) {
	var f *fabric
	err := check("open the fabric", fi.OpenFabric(i.fabric, &f, 0))
	return f, err
}

func (f *fabric) openDomain(i *info) (*domain, error) {
	var d *domain
	err := check("open "+i.domainName(), f.ops.openDomain.Bind()(f, i, &d, 0))
	return d, err
}

func (d *domain) openQueue() (*queue, error) {
	var q *queue
	err := check("open a completion queue", d.ops.openQueue.Bind()(d, &queueAttr{format: queueFormatContext}, &q, 0))
	return q, err
}

// openEndpoint opens an endpoint that reports to q, binds other to it, and enables it.
func (d *domain) openEndpoint(i *info, q *queue, other *object) (*endpoint, error) {
	var e *endpoint
	if err := check("open an endpoint", d.ops.openEndpoint.Bind()(d, i, &e, 0)); err != nil {
		return nil, err
	}
	err := e.bind("endpoint", other, 0)
	if err == nil {
		err = e.bind("completion queue", &q.object, accessSend|accessReceive)
	}
	if err == nil {
		err = check("enable the endpoint", e.ops.control.Bind()(&e.object, commandEnable, 0))
	}
	if err != nil {
		e.close()
		return nil, err
	}
	return e, nil
}

func (ops *connectionOps) addressOf(o *object) ([]byte, error) {
	address := make([]byte, 256)
	size := uintptr(len(address))
	if err := check("get the endpoint's address", ops.name.Bind()(o, &address[0], &size)); err != nil {
		return nil, err
	}
	return address[:size], nil
}
