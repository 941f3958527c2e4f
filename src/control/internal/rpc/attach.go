package rpc

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/agent/attach"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	mgmtpb "github.com/railyard-hpc/railyard/src/proto/mgmt"
)

// AttachInfoToProto gives stock DAOS's reply to a client.
func AttachInfoToProto(info state.AttachInfo) *mgmtpb.GetAttachInfoResp {
	reply := &mgmtpb.GetAttachInfoResp{
		Sys: info.System, DataVersion: info.Version,
		BuildInfo: versionToProto(info.ServerVersion), ClientNetHint: hintToProto(info.Contract, info.ClientEnv),
		Contract: map[string]string{}, FabricIps: info.FabricIPs,
		LibraryVersions: info.LibraryVersions, ControlPorts: info.ControlPorts,
	}
	for field, value := range info.Contract {
		if field != contract.AuthKey { // a client could test guesses against the digest
			reply.Contract[string(field)] = value
		}
	}
	for _, rank := range info.ReplicaRanks {
		reply.MsRanks = append(reply.MsRanks, uint32(rank))
	}
	for _, m := range info.Members {
		reply.RankUris = append(reply.RankUris, &mgmtpb.RankUri{Rank: uint32(m.Rank), Uri: m.URI, NumCtxs: 1})
	}
	return reply
}

// AttachInfoFromProto reads the reply of a Railyard server or of a stock one.
func AttachInfoFromProto(reply *mgmtpb.GetAttachInfoResp) attach.Info {
	hint, build := reply.GetClientNetHint(), reply.GetBuildInfo()
	info := attach.Info{
		System: reply.GetSys(), ReplicaRanks: reply.GetMsRanks(), FabricIPs: reply.GetFabricIps(),
		LibraryVersions: reply.GetLibraryVersions(), ControlPorts: reply.GetControlPorts(),
		Hint: attach.Hint{
			Provider: hint.GetProvider(), Timeout: hint.GetCrtTimeout(), Class: host.Class(hint.GetNetDevClass()),
			SRX: hint.GetSrvSrxSet(), Env: hint.GetEnvVars(),
		},
		Build: attach.Build{Major: build.GetMajor(), Minor: build.GetMinor(), Patch: build.GetPatch(), Tag: build.GetTag()},
	}
	for _, rank := range reply.GetRankUris() {
		info.Ranks = append(info.Ranks, attach.Rank{Rank: rank.GetRank(), URI: rank.GetUri(), Contexts: rank.GetNumCtxs()})
	}
	slices.SortFunc(info.Ranks, func(a, b attach.Rank) int { return cmp.Compare(a.Rank, b.Rank) })
	if len(reply.GetContract()) > 0 {
		info.Contract = contract.Contract{}
		for field, value := range reply.Contract {
			info.Contract[contract.Field(field)] = value
		}
	}
	return info
}

// hardwareTypes gives the ARP hardware type of each link layer.
var hardwareTypes = map[string]uint32{
	"Ethernet":   unix.ARPHRD_ETHER,
	"EFA":        unix.ARPHRD_ETHER,
	"InfiniBand": unix.ARPHRD_INFINIBAND,
	"Loopback":   unix.ARPHRD_LOOPBACK,
}

func hintToProto(c contract.Contract, clientEnv []string) *mgmtpb.ClientNetHint {
	hint := &mgmtpb.ClientNetHint{
		Provider: c[contract.Provider], NetDevClass: hardwareTypes[c[contract.LinkLayer]],
		SrvSrxSet: -1, EnvVars: append(c.ClientEnv(), clientEnv...),
	}
	if timeout, err := strconv.ParseUint(c[contract.Timeout], 10, 32); err == nil {
		hint.CrtTimeout = uint32(timeout)
	}
	if srx, err := strconv.ParseInt(c[contract.SRX], 10, 32); err == nil {
		hint.SrvSrxSet = int32(srx)
	}
	return hint
}

// versionToProto puts a version that is not major.minor.patch into the tag.
func versionToProto(version string) *mgmtpb.BuildInfo {
	var info mgmtpb.BuildInfo
	_, err := fmt.Sscanf(strings.TrimPrefix(version, "v"), "%d.%d.%d", &info.Major, &info.Minor, &info.Patch)
	if err != nil {
		return &mgmtpb.BuildInfo{Tag: version}
	}
	_, info.Tag, _ = strings.Cut(version, "-")
	return &info
}

// VersionFromProto puts a server's version together again.
func VersionFromProto(info *mgmtpb.BuildInfo) string {
	version := fmt.Sprintf("%d.%d.%d", info.GetMajor(), info.GetMinor(), info.GetPatch())
	if tag := info.GetTag(); tag != "" {
		return strings.TrimPrefix(version+"-"+tag, "0.0.0-") // a build without a number has only a tag
	}
	return version
}
