package ofi

import (
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/native/abitest"
)

func TestABI(t *testing.T) {
	abitest.ABI{
		Headers: []string{"rdma/fabric.h", "rdma/fi_errno.h", "rdma/fi_cm.h", "rdma/fi_tagged.h"},
		Whole: map[string]any{
			"struct fi_param": param{},
		},
		Prefixes: map[string]any{
			"struct fi_info":        info{},
			"struct fi_ep_attr":     endpointAttr{},
			"struct fi_domain_attr": domainAttr{},
			"struct fi_fabric_attr": fabricAttr{},
		},
		Constants: map[string]int64{
			"FI_VERSION(1, 18)": apiVersion,
			"FI_TAGGED":         capTagged,
			"FI_CONTEXT":        modeContext,
			"FI_CONTEXT2":       modeContext2,
			"FI_PROV_ATTR_ONLY": providersOnly,
			"FI_MR_LOCAL":       mrLocal,
			"FI_MR_VIRT_ADDR":   mrVirtAddr,
			"FI_MR_ALLOCATED":   mrAllocated,
			"FI_MR_PROV_KEY":    mrProviderKey,
			"FI_EP_RDM":         endpointRDM,
			"FI_SOCKADDR_IN":    formatIPv4,
			"FI_SOCKADDR_IN6":   formatIPv6,
			"-FI_ENODATA":       errNoData,
		},
	}.Check(t)
}

func TestEFAABI(t *testing.T) {
	abitest.ABI{
		Headers:  []string{"infiniband/efadv.h"},
		Prefixes: map[string]any{"struct efadv_device_attr": efaDeviceAttr{}},
		Newer:    map[string]int64{"EFADV_DEVICE_ATTR_CAPS_UNSOLICITED_WRITE_RECV": efaUnsolicitedWriteRecv},
	}.Check(t)
}
