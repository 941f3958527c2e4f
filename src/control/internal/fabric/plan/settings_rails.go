package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

const (
	rmaRails          = "UCX_MAX_RMA_RAILS"
	zeroCopyThreshold = "UCX_ZCOPY_THRESH"
)

// railSettings make UCX use all the devices that UCX_NET_DEVICES names. It has a limit for each kind of transfer.
var railSettings = []setting{
	railLimit("UCX_MAX_RNDV_RAILS", "large messages", hasRails),
	railLimit("UCX_MAX_EAGER_RAILS", "datagrams", func(e *draft) bool { return hasRails(e) && sendsOnlyDatagrams(e) }),
	railLimit(rmaRails, "puts and gets", func(e *draft) bool { return hasRails(e) && !e.ucxBefore(1, 16) }),
	{
		// DAOS's engine switches UCX's registration cache off. Registering then looks so costly to UCX that
		// it copies transfers of many megabytes, on one rail.
		name: zeroCopyThreshold, multirail: true, syntax: size,
		applies: func(e *draft) bool { return e.SpreadsRMA && e.ucxValue(zeroCopyThreshold).Value == "" },
		derive:  constant("64k", "without a registration cache, UCX would copy larger transfers on one rail"),
	},
	{name: localSubnet, multirail: true, applies: needsPlanes, derive: keepToPlanes, check: checkPlanes},
}

func hasRails(e *draft) bool { return len(e.Fabric.Devices) > 1 }

// railLimit declares one of UCX's limits on the lanes that a kind of traffic may use.
func railLimit(name, traffic string, applies func(*draft) bool) setting {
	return setting{
		name: name, multirail: true, applies: applies, syntax: wholeNumber(255),
		derive: func(e *draft) (string, string) {
			lanes := laneCount(e)
			if lanes > len(e.Fabric.Devices) {
				return fmt.Sprint(lanes), "spreads " + traffic + " over every path of the rails"
			}
			return fmt.Sprint(lanes), "spreads " + traffic + " over the rails"
		},
		check: func(e *draft, v Variable) {
			limit, _ := strconv.Atoi(v.Value)
			reportedAsOneRail := name == rmaRails && !e.SpreadsRMA
			if applies(e) && !reportedAsOneRail && limit < min(len(e.Fabric.Devices), laneCount(e)) {
				e.findings.Add(finding.New(finding.Warning, CodeRailsUnused,
					"%s=%s keeps %s off some of the %d rails", name, v.Shown(), traffic, len(e.Fabric.Devices)).
					At(v.At).WithFix("remove it, and the plan sets %d", laneCount(e)))
			}
		},
	}
}

// laneCount is the paths of all rails, up to what this UCX can use. Its limits on rails really count those.
func laneCount(e *draft) int {
	lanes := 0
	for _, port := range e.Fabric.Ports {
		lanes += pathCount(e, port)
	}
	switch {
	case e.ucxBefore(1, 16):
		return min(lanes, 4)
	case e.ucxBefore(1, 18):
		return min(lanes, 16)
	}
	return min(lanes, 64)
}

// pathCount is how many connections UCX makes to one peer on a port: one for each member of a RoCE bond,
// and two from NDR on, where one queue pair cannot fill the wire.
func pathCount(e *draft, port *host.Port) int {
	if chosen, err := strconv.ParseUint(e.ucxValue("UCX_IB_NUM_PATHS").Value, 10, 8); err == nil && chosen > 0 {
		return int(chosen)
	}
	for _, link := range e.Host.Interfaces {
		if link.Port == port.ID && link.Kind == "bond" && port.LinkLayer == host.Ethernet && len(link.Lower) > 1 {
			return len(link.Lower)
		}
	}
	fastLanes := port.LaneSpeed == "NDR" || port.LaneSpeed == "XDR"
	if fastLanes || port.LaneSpeed == "" && port.RateGbps >= 400 { // older snapshots have only the rate
		return 2
	}
	return 1
}

// allowsAny reports whether the provider and UCX_TLS leave the engine one of the transports of another provider.
func allowsAny(e *draft, other string) bool {
	f := e.Fabric
	f.Provider, _ = provider.Parse(other)
	return f.Allows(cmp.Or(e.given[transportList].Value, "all"))
}

func sendsOnlyDatagrams(e *draft) bool { return !allowsAny(e, "ucx+dc,rc") }

// copiesBulkData reports a zero-copy threshold under which DAOS's usual transfer of 1 MiB may be copied.
func copiesBulkData(threshold string) bool {
	bytes, err := strconv.ParseUint(inBytes(threshold), 10, 64)
	return threshold != "" && (err != nil || bytes > 1<<20)
}

// rmaLimit is what holds the puts and gets of an engine with several rails to one of them.
type rmaLimit struct {
	cause, fix string
	at         finding.Position
}

// findLibraryLimit returns nil if this UCX can spread puts and gets with the engine's transports.
func findLibraryLimit(e *draft) *rmaLimit {
	if !allowsAny(e, "ucx+dc,rc,srd") && allowsAny(e, "ucx+ud") {
		limit := &rmaLimit{"UCX emulates puts and gets over UD, on one rail", "provider: ucx+all", e.Config.Provider.At}
		if tls := e.given[transportList]; tls.Value != "" {
			limit.fix, limit.at = "remove UCX_TLS, and use provider: ucx+all", tls.At
		}
		return limit
	}
	if e.ucxBefore(1, 16) {
		cause := fmt.Sprintf("UCX %s cannot spread puts and gets over rails", e.Host.Library(provider.UCX).Version)
		return &rmaLimit{cause: cause, fix: "install UCX 1.16 or later on every host"}
	}
	return nil
}

// findVariableLimit returns nil if no variable holds puts and gets to one rail.
func findVariableLimit(e *draft) *rmaLimit {
	isOff := func(value string) bool {
		on, err := config.Boolean(value)
		return err == nil && !on
	}
	for _, rule := range []struct {
		Variable
		limits func(string) bool
	}{
		{e.given[domainVariable], func(device string) bool { return device == e.Fabric.Devices[0] }},
		{e.given[rmaRails], func(limit string) bool { return limit == "0" || limit == "1" }},
		{e.ucxValue(zeroCopyThreshold), copiesBulkData},
		{e.ucxValue("UCX_PROTO_ENABLE"), isOff},
		{e.ucxValue("UCX_CM_USE_ALL_DEVICES"), isOff},
	} {
		if !rule.limits(rule.Value) {
			continue
		}
		cause := fmt.Sprintf("%s=%s holds puts and gets to one rail", rule.Name, rule.Shown())
		limit := &rmaLimit{cause, "remove it", rule.At}
		if rule.Origin == FromUCXConf {
			limit.fix = "remove it from this host's ucx.conf"
		}
		return limit
	}
	return nil
}

// judgeRMARails decides whether the engine's puts and gets use all of its rails and, if not, says what that costs.
func (e *draft) judgeRMARails() {
	if !hasRails(e) {
		return
	}
	limit := findLibraryLimit(e)
	if limit == nil {
		e.CouldSpreadRMA = true
		limit = findVariableLimit(e)
	}
	if limit == nil {
		e.SpreadsRMA = e.given[domainVariable].Value == "" // checkDomain reports any other device
		return
	}
	var totalGbps float64
	var idle []string
	for _, port := range e.Fabric.Ports {
		totalGbps += port.RateGbps
		if port != e.Fabric.Ports[0] && !e.hasEngine(port) {
			idle = append(idle, port.ID.String())
		}
	}
	cost := fmt.Sprintf("a storage engine uses one of its %d rails", len(e.Fabric.Ports))
	if own := e.Fabric.RateGbps(); own > 0 {
		cost += fmt.Sprintf(", %g of %g Gb/s", own, totalGbps)
	}
	severity, rest := finding.Info, "every rail still serves an engine"
	if idle != nil {
		slices.SortFunc(idle, text.CompareNames) // so that the engines of a host share one finding
		severity, rest = finding.Warning, "no storage data goes by "+strings.Join(idle, ", ")
	}
	e.findings.Add(finding.New(severity, CodeRailsUnused, "%s, so %s; %s", limit.cause, cost, rest).
		At(limit.at).WithFix("%s", limit.fix))
}
