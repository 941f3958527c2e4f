package ucx

import (
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/abitest"
)

func TestABI(t *testing.T) {
	abitest.ABI{
		Headers: []string{"ucp/api/ucp.h", "uct/api/uct.h", "ucm/api/ucm.h", "ucs/config/parser.h", "ucs/debug/log_def.h"},
		Whole: map[string]any{
			"ucs_sock_addr_t":        sockaddr{},
			"uct_md_resource_desc_t": domainName{},
			"uct_tl_resource_desc_t": resource{},
			"ucs_list_link_t":        listLink{},
		},
		Prefixes: map[string]any{
			"ucp_params_t":                   contextParams{},
			"ucp_worker_params_t":            workerParams{},
			"ucp_worker_attr_t":              workerAttr{},
			"ucp_mem_map_params_t":           memoryParams{},
			"ucp_ep_params_t":                endpointParams{},
			"ucp_listener_params_t":          listenerParams{},
			"ucp_listener_attr_t":            listenerAttr{},
			"ucp_request_param_t":            requestParams{},
			"uct_component_attr_t":           componentAttr{},
			"ucs_config_global_list_entry_t": configTable{},
			"ucs_config_field_t":             configField{},
		},
		Constants: map[string]int64{
			"UCP_API_MAJOR":                              apiMajor,
			"UCS_INPROGRESS":                             statusInProgress,
			"UCS_ERR_LAST":                               statusLast,
			"UCP_PARAM_FIELD_FEATURES":                   contextFieldFeatures,
			"UCP_FEATURE_TAG":                            featureTag,
			"UCP_WORKER_PARAM_FIELD_THREAD_MODE":         workerFieldThreadMode,
			"UCS_THREAD_MODE_SERIALIZED":                 threadSerialized,
			"UCP_WORKER_ATTR_FIELD_ADDRESS":              workerAttrAddress,
			"UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS":        workerAttrAddressFlags,
			"UCP_WORKER_ADDRESS_FLAG_NET_ONLY":           addressNetOnly,
			"UCP_MEM_MAP_PARAM_FIELD_ADDRESS":            memoryFieldAddress,
			"UCP_MEM_MAP_PARAM_FIELD_LENGTH":             memoryFieldLength,
			"UCP_EP_PARAM_FIELD_REMOTE_ADDRESS":          endpointFieldAddress,
			"UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE":       endpointFieldErrorMode,
			"UCP_EP_PARAM_FIELD_ERR_HANDLER":             endpointFieldErrorHandler,
			"UCP_ERR_HANDLING_MODE_PEER":                 errorModePeer,
			"UCP_EP_PARAM_FIELD_SOCK_ADDR":               endpointFieldSockaddr,
			"UCP_EP_PARAM_FIELD_FLAGS":                   endpointFieldFlags,
			"UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR":         endpointFieldLocalSockaddr,
			"UCP_EP_PARAMS_FLAGS_CLIENT_SERVER":          endpointClientServer,
			"UCP_LISTENER_PARAM_FIELD_SOCK_ADDR":         listenerFieldSockaddr,
			"UCP_LISTENER_PARAM_FIELD_CONN_HANDLER":      listenerFieldHandler,
			"UCP_LISTENER_ATTR_FIELD_SOCKADDR":           listenerAttrSockaddr,
			"UCP_FEATURE_RMA":                            featureRMA,
			"UCP_FEATURE_WAKEUP":                         featureWakeup,
			"UCS_ERR_BUSY":                               statusBusy,
			"UCS_ERR_REJECTED":                           statusRejected,
			"UCS_LOG_LEVEL_DIAG":                         logLevelDiagnostic,
			"UCS_LOG_FUNC_RC_CONTINUE":                   logContinue,
			"UCP_OP_ATTR_FIELD_MEMH":                     requestFieldMemory,
			"sizeof(ucs_status_t)":                       1,
			"UCT_COMPONENT_ATTR_FIELD_NAME":              componentFieldName,
			"UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT": componentFieldCount,
			"UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES":      componentFieldDomains,
			"UCT_DEVICE_TYPE_NET":                        deviceTypeNet,
			"UCM_EVENT_VM_MAPPED":                        eventMapped,
			"UCM_EVENT_VM_UNMAPPED":                      eventUnmapped,
			"UCS_LOG_FUNC_RC_STOP":                       logStop,
			"UCS_CONFIG_PRINT_CONFIG":                    printConfig,
			"UCS_CONFIG_PRINT_DOC":                       printDoc,
			"UCS_CONFIG_PRINT_HIDDEN":                    printHidden,
		},
	}.Check(t)
}
