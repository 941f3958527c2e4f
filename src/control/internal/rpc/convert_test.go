package rpc

import (
	"encoding/json"
	"math"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
	"github.com/railyard-hpc/railyard/src/proto/ctl"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// filled makes values with every field drawn, so that a field that a conversion forgets fails the test.
func filled[T any]() *rapid.Generator[T] {
	return rapid.MakeCustom[T](rapid.MakeConfig{Types: map[reflect.Type]*rapid.Generator[any]{
		reflect.TypeFor[int]():     rapid.IntRange(0, math.MaxInt32).AsAny(),
		reflect.TypeFor[float64](): rapid.Float64Range(0, 800).AsAny(),
		reflect.TypeFor[finding.Finding](): rapid.Custom(func(t *rapid.T) finding.Finding {
			word := rapid.String()
			return finding.Finding{
				Code:     finding.Code(word.Draw(t, "code")),
				Severity: rapid.SampledFrom([]finding.Severity{finding.Error, finding.Warning, finding.Info}).Draw(t, "severity"),
				Position: finding.Position{Source: word.Draw(t, "source"), Line: rapid.IntRange(0, 999).Draw(t, "line")},
				Message:  word.Draw(t, "message"),
				Fix:      word.Draw(t, "fix"),
			}
		}).AsAny(),
	}})
}

func roundTrip[T any, M proto.Message](t *testing.T, to func(T) M, from func(M) T) {
	values := filled[T]()
	rapid.Check(t, func(t *rapid.T) {
		sent := values.Draw(t, "value")
		message := to(sent)
		data, err := proto.Marshal(message)
		if err == nil {
			err = proto.Unmarshal(data, message)
		}
		if diff := cmp.Diff(sent, from(message), cmpopts.EquateEmpty()); err != nil || diff != "" {
			t.Fatal(err, diff)
		}
	})
}

func TestAScanCrossesTheWire(t *testing.T) { roundTrip(t, ScanToProto, ScanFromProto) }
func TestAPlanCrossesTheWire(t *testing.T) { roundTrip(t, PlanToProto, PlanFromProto) }

func TestStockListsOfInterfacesMayHoldSpaces(t *testing.T) {
	got := ScanRequestFromProto(&ctl.NetworkScanReq{Provider: "all", Excludeinterfaces: " ib0, ib1,", Verbose: true})
	want := answer.ScanRequest{Provider: "all", Exclude: []string{"ib0", "ib1"}, Verbose: true}
	if diff := cmp.Diff(want, ScanRequestFromProto(ScanRequestToProto(got))); diff != "" {
		t.Error(diff)
	}
}

func TestAnUnknownSeverityCountsAsAnError(t *testing.T) {
	if findingsFromProto([]*pb.Finding{{Severity: "fatal"}}).Err() == nil {
		t.Error("it passed")
	}
}

func TestOneHostsRateCannotSpoilTheJSON(t *testing.T) {
	scan := ScanFromProto(&ctl.NetworkScanResp{Devices: []*ctl.Device{{RateGbps: math.NaN()}, {RateGbps: math.Inf(1)}}})
	if _, err := json.Marshal(scan); err != nil {
		t.Error(err)
	}
}
