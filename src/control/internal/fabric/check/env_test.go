package check

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/synthetic"
)

func TestVariablesThatDifferBetweenHosts(t *testing.T) {
	config := func(first, second string) string {
		const engines = "engines:\n- {fabric_iface: ib0, env_vars: ['%s']}\n- {fabric_iface: ib1, env_vars: ['%s']}"
		return "provider: ucx+all\n" + fmt.Sprintf(engines, first, second)
	}
	both := func(variable string) string { return config(variable, variable) }
	for _, test := range []struct{ name, usual, odd, want string }{
		{"one host has it", both(""), both("UCX_RNDV_THRESH=0"), "warning env-differs UCX_RNDV_THRESH is 0, but unset on 2"},
		{"one host lacks it", both("NCCL_IB_TC=8"), both(""), "warning env-differs n0002: NCCL_IB_TC is unset, but 8"},
		{"one engine lacks it", both("OMPI_MCA_pml=ucx"), config("OMPI_MCA_pml=ucx", ""), "warning env-differs and unset"},
		{"an unused library", both(""), both("FI_OFI_RXM_BUFFER_SIZE=1"), "warning env-differs FI_OFI_RXM_BUFFER_SIZE"},
		{"a secret", both("NA_AUTH_KEY=one"), both("NA_AUTH_KEY=two"), "warning env-differs NA_AUTH_KEY is digest"},
		{"a shared one", both(""), both("UCX_TCP_RX_SEG_SIZE=256k"), "error contract-differs UCX_TCP_RX_SEG_SIZE"},
		{"a shared one at its default", both(""), both("UCX_TCP_RX_SEG_SIZE=64k"), ""},
		{"engines that differ alike", config("NA_X=1", "NA_X=2"), config("NA_X=1", "NA_X=2"), ""},
		{"a device by the name", both("NCCL_IB_HCA=mlx5"), both("NCCL_IB_HCA=^mlx4"), ""},
		{"a device by the value", both("NVSHMEM_HCA_PE_MAPPING=mlx5_0:1:2"), both("NVSHMEM_HCA_PE_MAPPING=mlx5_1:1:2"), ""},
		{"not a transport's", both("ABT_ENV_MAX_NUM_XSTREAMS=100"), both(""), ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			var reports []Report
			for i, text := range []string{test.usual, test.odd, test.usual} {
				reports = append(reports, node(t, i+1, current(synthetic.TwoRails()), text))
			}
			expect(t, Across(reports), slices.Collect(strings.Lines(test.want))...)
		})
	}
}

func TestClassesThatOnlyRDMACMShows(t *testing.T) {
	var reports []Report
	for i, class := range []string{"106", "0", "106", ""} {
		h := synthetic.New().RoCE("mlx5_0", "eth0", 0, fmt.Sprintf("10.0.0.%d/24", i+1))
		if class != "" {
			h.Write("sys/kernel/config/rdma_cm/mlx5_0/ports/1", "default_roce_tos="+class)
		}
		reports = append(reports, node(t, i+1, current(h), oneEngine("ofi+verbs", "eth0")))
	}
	expect(t, Across(reports), "warning class-differs echo 106 > /sys/kernel/config/rdma_cm/mlx5_0/ports/1/")
}
