package ofi

import (
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/abitest"
)

func TestABI(t *testing.T) {
	abitest.ABI{
		Headers: []string{
			"rdma/fabric.h", "rdma/fi_errno.h", "rdma/fi_cm.h", "rdma/fi_tagged.h", "rdma/fi_rma.h", "rdma/fi_ext.h",
			"malloc.h",
		},
		Whole: map[string]any{
			"struct fi_av_attr":      vectorAttr{},
			"struct fi_cq_attr":      queueAttr{},
			"struct fi_context2":     scratch{},
			"struct fid":             object{},
			"struct fi_eq_attr":      eventQueueAttr{},
			"struct fi_eq_err_entry": eventError{},
			"struct iovec":           localRange{},
			"struct fi_rma_iov":      remoteRange{},
			"struct fi_msg_rma":      rmaMessage{},
			"struct fid_logging":     logger{},
			"struct fi_ops_log":      loggerOps{},
			"struct fi_param":        param{},
		},
		Prefixes: map[string]any{
			"struct fi_cq_err_entry": errorEntry{},
			"struct fi_ops":          objectOps{},
			"struct fid_fabric":      fabric{},
			"struct fi_ops_fabric":   fabricOps{},
			"struct fid_domain":      domain{},
			"struct fi_ops_domain":   domainOps{},
			"struct fi_ops_mr":       memoryOps{},
			"struct fid_mr":          region{},
			"struct fid_av":          vector{},
			"struct fi_ops_av":       vectorOps{},
			"struct fid_cq":          queue{},
			"struct fi_ops_cq":       queueOps{},
			"struct fid_ep":          endpoint{},
			"struct fi_ops_cm":       connectionOps{},
			"struct fi_ops_tagged":   taggedOps{},
			"struct fi_eq_cm_entry":  connectionEvent{},
			"struct fid_eq":          eventQueue{},
			"struct fi_ops_eq":       eventOps{},
			"struct fid_pep":         passiveEndpoint{},
			"struct fi_ops_rma":      rmaOps{},
			"struct fi_info":         info{},
			"struct fi_ep_attr":      endpointAttr{},
			"struct fi_domain_attr":  domainAttr{},
			"struct fi_fabric_attr":  fabricAttr{},
		},
		Constants: map[string]int64{
			"FI_THREAD_DOMAIN":     threadDomain,
			"FI_PROGRESS_MANUAL":   progressManual,
			"FI_CQ_FORMAT_CONTEXT": queueFormatContext,
			"FI_ENABLE":            commandEnable,
			"FI_RECV":              accessReceive,
			"FI_SEND":              accessSend,
			"~FI_ADDR_UNSPEC":      int64(^anyPeer),
			"-FI_EAGAIN":           errAgain,
			"-FI_EAVAIL":           errAvailable,
			"FI_VERSION(1, 18)":    apiVersion,
			"M_MMAP_THRESHOLD":     mallocMmapThreshold,
			"FI_TAGGED":            capTagged,
			"FI_CONTEXT":           modeContext,
			"FI_CONTEXT2":          modeContext2,
			"FI_PROV_ATTR_ONLY":    providersOnly,
			"FI_MR_LOCAL":          mrLocal,
			"FI_MR_VIRT_ADDR":      mrVirtAddr,
			"FI_MR_ALLOCATED":      mrAllocated,
			"FI_MR_PROV_KEY":       mrProviderKey,
			"FI_EP_RDM":            endpointRDM,
			"FI_SOCKADDR_IN":       formatIPv4,
			"FI_SOCKADDR_IN6":      formatIPv6,
			"FI_MSG":               capMessage,
			"FI_RMA":               capRMA,
			"FI_EP_MSG":            endpointConnected,
			"FI_READ":              accessRead,
			"FI_WRITE":             accessWrite,
			"FI_REMOTE_READ":       accessRemoteRead,
			"FI_REMOTE_WRITE":      accessRemoteWrite,
			"FI_COMPLETION":        flagCompletion,
			"FI_DELIVERY_COMPLETE": flagDeliveryComplete,
			"FI_WAIT_UNSPEC":       waitAny,
			"FI_NOTIFY":            eventNotify,
			"FI_CONNREQ":           eventRequest,
			"FI_CLASS_LOG":         classLog,
			"-FI_ENODATA":          errNoData,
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
