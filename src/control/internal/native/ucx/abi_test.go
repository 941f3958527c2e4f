package ucx

import (
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/native/abitest"
)

func TestABI(t *testing.T) {
	abitest.ABI{
		Headers: []string{"ucp/api/ucp.h", "uct/api/uct.h", "ucs/config/parser.h", "ucs/debug/log_def.h"},
		Whole: map[string]any{
			"uct_md_resource_desc_t": domainName{},
			"uct_tl_resource_desc_t": resource{},
			"ucs_list_link_t":        listLink{},
		},
		Prefixes: map[string]any{
			"uct_component_attr_t":           componentAttr{},
			"ucs_config_global_list_entry_t": configTable{},
			"ucs_config_field_t":             configField{},
		},
		Constants: map[string]int64{
			"sizeof(ucs_status_t)":                       1,
			"UCT_COMPONENT_ATTR_FIELD_NAME":              componentFieldName,
			"UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT": componentFieldCount,
			"UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES":      componentFieldDomains,
			"UCT_DEVICE_TYPE_NET":                        deviceTypeNet,
			"UCS_LOG_LEVEL_WARN":                         logLevelWarn,
			"UCS_LOG_FUNC_RC_STOP":                       logStop,
			"UCS_CONFIG_PRINT_CONFIG":                    printConfig,
			"UCS_CONFIG_PRINT_DOC":                       printDoc,
			"UCS_CONFIG_PRINT_HIDDEN":                    printHidden,
		},
	}.Check(t)
}
