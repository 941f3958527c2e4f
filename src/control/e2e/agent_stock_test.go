package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
	mgmtpb "github.com/railyard-hpc/railyard/src/proto/mgmt"
)

// stockAttach answers as DAOS 2.9.100 was seen to. By its source, it wants an agent of 2.7 or later.
type stockAttach struct {
	mgmtpb.UnimplementedMgmtSvcServer
}

func (stockAttach) GetAttachInfo(ctx context.Context, _ *mgmtpb.GetAttachInfoReq) (*mgmtpb.GetAttachInfoResp, error) {
	caller := fmt.Sprint(metadata.ValueFromIncomingContext(ctx, "x-daos-component"),
		metadata.ValueFromIncomingContext(ctx, "x-daos-version"))
	if !slices.Contains([]string{"[agent] [2.7.0]", "[agent] [2.8.0]", "[agent] [2.9.0]"}, caller) {
		return nil, fmt.Errorf("components server:2.9.100 and %s are not compatible", caller)
	}
	return &mgmtpb.GetAttachInfoResp{
		Sys: "daos_server", MsRanks: []uint32{0}, BuildInfo: &mgmtpb.BuildInfo{Major: 2, Minor: 9, Patch: 100},
		RankUris: []*mgmtpb.RankUri{{Uri: "ucx+tcp://10.0.0.1:21416", NumCtxs: 3}},
		ClientNetHint: &mgmtpb.ClientNetHint{
			Provider: "ucx+tcp", CrtTimeout: 33, NetDevClass: 1, SrvSrxSet: 1, EnvVars: []string{"D_LOG_MASK=WARN"},
		},
	}, nil
}

func expectClientOfStock(t *testing.T, node computeNode) {
	t.Helper()
	expectOutput(t, node.Run(t, node.agent(t, "env")...), 0,
		"CRT_TIMEOUT=33 D_DOMAIN=ens2 D_INTERFACE=ens2 D_LOG_MASK=WARN D_PROVIDER=ucx+tcp UCX_NET_DEVICES=ens2 UCX_TLS=tcp")
	verdict, _, _ := strings.Cut(node.Must(t, node.agent(t, "check")...), "\n")
	if !strings.Contains(verdict, "most of the contract could not be judged") {
		t.Error(verdict)
	}
	got := node.Must(t, node.agent(t, "dump-attachinfo")...)
	if want := "name daos_server\nsize 1\nall\n0 ucx+tcp://10.0.0.1:21416\n"; got != want {
		t.Errorf("dump-attachinfo gives %q", got)
	}
}

func TestAClientOfAStandInForStock(t *testing.T) {
	t.Parallel()
	testbed.SystemLibraries(t)
	s := newSite(t)
	var listener net.Listener
	err := s.network.Inside(s.server, func() (err error) {
		listener, err = net.Listen("tcp", "10.9.0.1:10001")
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	mgmtpb.RegisterMgmtSvcServer(server, stockAttach{})
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	expectClientOfStock(t, s.node)
}

// leaves lists the values of a JSON document with their paths. A scan's group has an opaque number, which is left out.
func leaves(path string, value any) (found []string) {
	switch v := value.(type) {
	case map[string]any:
		for key, inner := range v {
			found = append(found, leaves(path+"."+strings.Trim(key, "0123456789"), inner)...)
		}
	case []any:
		for _, inner := range v {
			found = append(found, leaves(path+"[]", inner)...)
		}
	default:
		found = []string{fmt.Sprint(path, "=", v)}
	}
	return found
}

// The stock server formats 4 GiB of memory as its storage, in the host's own mount namespace.
func TestAClientOfARealStockSystem(t *testing.T) {
	stockAgent := stockProgram(t, "daos_agent")
	s, dir, certs := newSite(t), shortDir(t), t.TempDir()
	s.server.Must(t, testbed.Server(t), "certs", "generate", "--key-type", "rsa", "--dir", certs)
	transport := func(role string) string {
		return fmt.Sprintf("transport_config: {ca_cert: %s/daosCA.crt, cert: %[1]s/%[2]s.crt, key: %[1]s/%[2]s.key, "+
			"client_cert_dir: %[1]s/clients}\n", certs, role)
	}
	file := testbed.WriteFile(t, "daos_server.yml", transport("server")+fmt.Sprintf(`
mgmt_svc_replicas: [10.9.0.1]
provider: ucx+tcp
crt_timeout: 33
client_env_vars: [D_LOG_MASK=WARN]
socket_dir: %s
disable_hugepages: true
disable_vmd: true
system_ram_reserved: 2
engines:
  - targets: 1
    nr_xs_helpers: 0
    fabric_iface: fabric0
    fabric_iface_port: 21416
    log_file: %[1]s/engine.log
    env_vars: [DAOS_TARGET_OVERSUBSCRIBE=1, DAOS_MD_CAP=128]
    storage: [{class: ram, scm_mount: %[1]s/scm, scm_size: 4}]
`, dir))
	server := s.server.With("PATH=" + filepath.Dir(stockAgent) + ":/usr/sbin:/usr/bin:/sbin:/bin")
	server.Start(t, ownProcesses("daos_server", "start", "-o", file)...).WaitForOutput(t, "format required")
	control := testbed.WriteFile(t, "daos_control.yml", transport("admin")+"hostlist: [10.9.0.1]\n")
	server.Must(t, "dmg", "-o", control, "storage", "format")
	node := computeNode{s.node.Host, testbed.WriteFile(t, "a.yml", transport("agent")+"access_points: [10.9.0.1]\n")}
	node.awaitEngine(t)
	expectClientOfStock(t, node)

	for _, command := range [][]string{{"-j", "dump-attachinfo"}, {"-j", "net-scan", "-p", "ucx+tcp"}} {
		var ours, stock any
		_ = json.Unmarshal([]byte(node.Must(t, node.agent(t, command...)...)), &ours)
		_ = json.Unmarshal([]byte(node.Must(t, append([]string{stockAgent, "-o", node.config}, command...)...)), &stock)
		lacking := slices.DeleteFunc(leaves("", stock), func(leaf string) bool {
			return slices.Contains(leaves("", ours), leaf)
		})
		// Stock's scan leaves these at 0.
		lacking = slices.DeleteFunc(lacking, func(leaf string) bool {
			return strings.HasSuffix(leaf, ".NumaCount=0") || strings.HasSuffix(leaf, ".CoresPerNuma=0")
		})
		if diff := cmp.Diff([]string{}, lacking); diff != "" {
			t.Errorf("%v lacks these of stock's values:\n%s", command, diff)
		}
	}

	ranks := t.TempDir()
	node.Must(t, node.agent(t, "dump-attachinfo", "-o", filepath.Join(ranks, "daos_server.attach_info_tmp"))...)
	selfTest := node.agent(t, "exec", stockProgram(t, "self_test"),
		"-g", "daos_server", "-p", ranks, "-e", "0:0", "-s", "b65536 b65536", "-r", "10")
	expectOutput(t, node.Run(t, selfTest...), 0, "RPC Failures: 0")
}
