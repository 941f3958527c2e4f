package scale

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"testing"
	"unicode"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
	"github.com/railyard-hpc/railyard/src/proto/ctl"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

const (
	healthy = 100
	// escapes would clear the screen, set the title, forge a line and reverse the text.
	escapes = "\x1b[2J\x1b]0;title\a\r\nFORGED\u009b31m\u202e"
)

// withBad is a fleet whose first hosts answer with reply, and whose others are healthy.
func withBad(t *testing.T, bad int, reply func(n int, request proto.Message) (proto.Message, error)) *fleet {
	onlyBad := func(_ context.Context, n int, request proto.Message) (proto.Message, error) {
		if n >= bad {
			return nil, nil
		}
		return reply(n, request)
	}
	return fleet{size: bad + healthy, facts: readTwoRail(t).numbered, reply: onlyBad}.start(t)
}

// filled is the reply to request with count entries, each with a text of its own.
func filled(request proto.Message, count int, text func(i int) string) proto.Message {
	scan, plan, report := &ctl.NetworkScanResp{}, &pb.PlanReply{}, &pb.CheckReply{}
	for i := range count {
		switch request.(type) {
		case *ctl.NetworkScanReq:
			scan.Interfaces = append(scan.Interfaces, &ctl.FabricInterface{Device: text(i)})
		case *pb.PlanRequest:
			plan.Engines = append(plan.Engines, &pb.EnginePlan{Interface: text(i)})
		default:
			report.Findings = append(report.Findings, &pb.Finding{Message: text(i)})
		}
	}
	switch request.(type) {
	case *ctl.NetworkScanReq:
		return scan
	case *pb.PlanRequest:
		return plan
	}
	return report
}

func TestRubbishSpoilsOnlyItsOwnRow(t *testing.T) {
	for name, certs := range map[string]string{"plain": "", "TLS": generateCerts(t)} {
		t.Run(name, func(t *testing.T) {
			babble := []string{
				"", "HTTP/1.1 400 Bad Request\r\n\r\n", escapes, strings.Repeat("\xff", 1<<20),
				"\x16\x03\x03\x00\x04\x02\x00\x00\x00",
			}
			f := fleet{
				size: len(babble) + 1 + healthy, certs: certs,
				socket: func(n int, conn net.Conn) bool {
					if n < len(babble) {
						go func() {
							_, _ = conn.Write([]byte(babble[n]))
							conn.Close()
						}()
					}
					return n < len(babble)
				},
				reply: func(_ context.Context, n int, _ proto.Message) (proto.Message, error) {
					if n == len(babble) {
						return raw([]byte("\x0a\x05\x0a\xff")), nil
					}
					return nil, nil
				},
			}.start(t)
			result := f.admin.Run(t, f.command("-j network scan")...)
			expect(t, result, 1, "cannot parse invalid wire-format data")
			parseOutcome(t, result).want(t, []int{healthy}, map[string]int{"; ": len(babble), "cannot parse": 1})
		})
	}
}

func TestEscapesStayText(t *testing.T) {
	f := withBad(t, 2, func(n int, request proto.Message) (proto.Message, error) {
		if n == 0 {
			return nil, status.Error(codes.Internal, escapes+strings.Repeat("x", 30_000))
		}
		return filled(request, 2, func(int) string { return escapes }), nil
	})
	for _, command := range []string{
		"network scan", "network plan", "network check", "config generate",
		"-j network scan", "-j network plan", "-j network check",
	} {
		result := f.admin.Run(t, f.command(command)...)
		expect(t, result, 1, "FORGED")
		output := result.Stdout + result.Stderr
		i := strings.IndexFunc(output, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) })
		if i >= 0 || strings.Contains(output, "\nFORGED") {
			t.Errorf("%s lets a host steer the terminal: %.40q", command, output[max(i, 0):])
		}
		if strings.HasPrefix(command, "-j") && !json.Valid([]byte(result.Stdout)) {
			t.Errorf("%s prints no JSON", command)
		}
		if strings.Contains(output, strings.Repeat("x", 3000)) {
			t.Errorf("%s lets one error fill the screen", command)
		}
	}
}

func TestAReplyPastTheLimitSpoilsOnlyItsOwnRow(t *testing.T) {
	tooLarge := raw(make([]byte, rpc.MaxMessage+1))
	f := withBad(t, 4, func(int, proto.Message) (proto.Message, error) { return tooLarge, nil })
	result := f.admin.Run(t, limited(memoryCap, f.command("-j network scan --timeout 1m")...)...)
	expect(t, result, 1)
	parseOutcome(t, result).want(t, []int{healthy}, map[string]int{"larger than the limit of 16 MiB": 4})
}

// emptyItems is a reply to request whose main list has so many items of two bytes each.
func emptyItems(request proto.Message, count int) proto.Message {
	one, _ := proto.Marshal(filled(request, 1, func(int) string { return "" }))
	return raw(bytes.Repeat(one, count))
}

func TestAReplyAtTheLimitOfItemsFitsUnderTheMemoryCap(t *testing.T) {
	f := withBad(t, 1, func(_ int, request proto.Message) (proto.Message, error) {
		return emptyItems(request, rpc.MaxItems), nil
	})
	for _, command := range []string{"network scan", "network plan", "network check"} {
		result := f.admin.Run(t, limited(memoryCap, f.command(command+" --timeout 1m")...)...)
		if strings.Contains(result.Stderr, "goroutine ") || !strings.Contains(result.Stdout, "127.1.0.") {
			t.Errorf("%s: %.1500s", command, result.Stderr)
		}
	}
}

func TestAllRepliesTogetherHaveALimit(t *testing.T) {
	testbed.Long(t)
	long := strings.Repeat("x", 15<<20)
	f := withBad(t, 10, func(n int, _ proto.Message) (proto.Message, error) {
		return &pb.CheckReply{Machine: fmt.Sprint(n, long)}, nil
	})
	result := f.admin.Run(t, limited(memoryCap, f.command("network check --timeout 1m")...)...)
	expect(t, result, 1, "together are larger than the limit of 128 MiB", "2 of 110 hosts failed")
}

func TestOneHostCannotOutvoteTheOthers(t *testing.T) {
	f := withBad(t, 1, func(int, proto.Message) (proto.Message, error) {
		reply := &pb.CheckReply{}
		for i := range 1000 {
			reply.Traits = append(reply.Traits, &pb.Trait{
				Code: string(check.CodeRate), Name: "link rate in Gb/s", Value: fmt.Sprint(1500 + i%2),
			})
		}
		return reply, nil
	})
	result := f.admin.Run(t, f.command("network check")...)
	expect(t, result, 0, "127.1.0.0: link rate in Gb/s is 1500, but 200 on 100 hosts")
	if strings.Contains(result.Stdout, "Gb/s is 200") {
		t.Errorf("the healthy hosts are blamed:\n%.3000s", result.Stdout)
	}
}

func TestALongValueIsNotRepeatedForEveryHost(t *testing.T) {
	example := readTwoRail(t)
	f := fleet{size: healthy, facts: func(n int) *host.Facts {
		facts := example.unique(n)
		if facts.Ports[1].Firmware = facts.Ports[0].Firmware; n == 0 { // wins the tie
			facts.Ports[0].Firmware = strings.Repeat("z", 8<<20)
		}
		return facts
	}}.start(t)
	result := f.admin.Run(t, limited(memoryCap, f.command("network check --timeout 1m")...)...)
	if expect(t, result, 0, "Checked 100 hosts"); len(result.Stdout) > 1<<20 {
		t.Errorf("it printed %d bytes", len(result.Stdout))
	}
}
