package security

// Role is the common name of a certificate.
type Role string

// DAOS's roles.
const (
	Admin  Role = "admin"
	Agent  Role = "agent"
	Server Role = "server"
)

// rules says who may call what. A method without a rule is denied.
var rules = map[string][]Role{
	"/grpc.health.v1.Health/Check": {Admin, Agent, Server},
	"/grpc.health.v1.Health/List":  {Admin, Agent, Server},
	"/grpc.health.v1.Health/Watch": {Admin, Agent, Server},

	"/ctl.CtlSvc/NetworkScan":       {Admin},
	"/railyard.v1.Relay/Servers":    {Admin},
	"/railyard.v1.Relay/Call":       {Admin},
	"/railyard.v1.Network/Plan":     {Admin},
	"/railyard.v1.Network/Check":    {Admin},
	"/railyard.v1.Network/Snapshot": {Admin},

	"/railyard.v1.NetworkTest/Reserve":       {Admin},
	"/railyard.v1.NetworkTest/StartEndpoint": {Admin},
	"/railyard.v1.NetworkTest/RunStep":       {Admin},
	"/railyard.v1.NetworkTest/StopEndpoint":  {Admin},
	"/railyard.v1.NetworkTest/OpenProbe":     {Admin},
	"/railyard.v1.NetworkTest/SendProbe":     {Admin},
	"/railyard.v1.NetworkTest/ReadProbe":     {Admin},
	"/railyard.v1.NetworkTest/ReadErrors":    {Admin},

	"/mgmt.MgmtSvc/SystemQuery":   {Admin},
	"/mgmt.MgmtSvc/SystemStart":   {Admin},
	"/mgmt.MgmtSvc/SystemStop":    {Admin},
	"/mgmt.MgmtSvc/SystemExclude": {Admin},
	"/mgmt.MgmtSvc/LeaderQuery":   {Admin},
	"/mgmt.MgmtSvc/GetAttachInfo": {Admin, Agent},

	"/railyard.v1.System/Remove":         {Admin},
	"/railyard.v1.System/Adopt":          {Admin},
	"/railyard.v1.System/ChangeReplicas": {Admin},

	"/railyard.v1.Replica/FindLeader":     {Server},
	"/railyard.v1.Replica/Join":           {Server},
	"/railyard.v1.Replica/Servers":        {Server},
	"/railyard.v1.Replica/Query":          {Server},
	"/railyard.v1.Replica/Act":            {Server},
	"/railyard.v1.Replica/Announce":       {Server},
	"/railyard.v1.Replica/Adopt":          {Server},
	"/railyard.v1.Replica/Replicas":       {Server},
	"/railyard.v1.Replica/ChangeReplicas": {Server},
	"/railyard.v1.Replica/AttachInfo":     {Server},

	"/RaftTransport/AppendEntriesPipeline": {Server},
	"/RaftTransport/AppendEntries":         {Server},
	"/RaftTransport/RequestVote":           {Server},
	"/RaftTransport/RequestPreVote":        {Server},
	"/RaftTransport/TimeoutNow":            {Server},
	"/RaftTransport/InstallSnapshot":       {Server},
}
