package mgmt

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	mgmtpb "github.com/railyard-hpc/railyard/src/proto/mgmt"
)

// AttachInfo tells a client where the joined ranks are and which settings to reach them with.
func (r *replica) AttachInfo(ctx context.Context, req *mgmtpb.GetAttachInfoReq) (*mgmtpb.GetAttachInfoResp, error) {
	if _, err := r.confirm(ctx); err != nil {
		return nil, err
	}
	resp := &mgmtpb.GetAttachInfoResp{Sys: r.cfg.System, BuildInfo: buildInfo(r.cfg.Version)}
	r.store.View(func(record *state.Record) {
		resp.DataVersion, resp.ClientNetHint = record.Version, clientHint(record.Contract, r.cfg.ClientEnv)
		for rank := range state.Rank(record.Size()) {
			m := record.Member(rank)
			if m.State != state.Joined {
				continue
			}
			if record.OnReplica(rank) {
				resp.MsRanks = append(resp.MsRanks, uint32(rank))
			}
			if req.AllRanks || record.OnReplica(rank) {
				resp.RankUris = append(resp.RankUris, &mgmtpb.RankUri{Rank: uint32(rank), Uri: m.URI, NumCtxs: 1, Address: m.Address})
			}
		}
	})
	return resp, nil
}

func clientHint(c contract.Contract, clientEnv []string) *mgmtpb.ClientNetHint {
	hint := &mgmtpb.ClientNetHint{
		Provider: c[contract.Provider], SrvSrxSet: -1, EnvVars: append(c.ClientEnv(), clientEnv...),
		NetDevClass: map[string]uint32{
			"Ethernet": unix.ARPHRD_ETHER, "EFA": unix.ARPHRD_ETHER, "InfiniBand": unix.ARPHRD_INFINIBAND, "Loopback": unix.ARPHRD_LOOPBACK,
		}[c[contract.LinkLayer]],
	}
	if timeout, err := strconv.ParseUint(c[contract.Timeout], 10, 32); err == nil {
		hint.CrtTimeout = uint32(timeout)
	}
	if srx, err := strconv.ParseInt(c[contract.SRX], 10, 32); err == nil {
		hint.SrvSrxSet = int32(srx)
	}
	return hint
}

// buildInfo puts a version that is not major.minor.patch into the tag.
func buildInfo(version string) *mgmtpb.BuildInfo {
	var info mgmtpb.BuildInfo
	if _, err := fmt.Sscanf(strings.TrimPrefix(version, "v"), "%d.%d.%d", &info.Major, &info.Minor, &info.Patch); err != nil {
		return &mgmtpb.BuildInfo{Tag: version}
	}
	_, info.Tag, _ = strings.Cut(version, "-")
	return &info
}
