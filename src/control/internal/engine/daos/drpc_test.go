package daos

import (
	"bytes"
	"encoding/hex"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/src/proto/drpc"
)

// packets is a connection that keeps the bounds of packets.
type packets [][]byte

func (p *packets) Write(packet []byte) (int, error) {
	*p = append(*p, bytes.Clone(packet))
	return len(packet), nil
}

func (p *packets) Read(buffer []byte) (int, error) {
	if len(*p) == 0 {
		return 0, io.EOF
	}
	n := copy(buffer, (*p)[0])
	*p = (*p)[1:]
	return n, nil
}

// These came from daos_engine 2.9.100 on x86-64.
var (
	recordedNotifyReady, _ = hex.DecodeString("670000000000000067000000000000000000000001000000080310ad0222600a21" +
		"6f66692b7463703b6f66695f72786d3a2f2f3132372e302e302e313a323136303010031a292f746d702f746d706d79386c77386f6c" +
		"2f302f64616f735f656e67696e655f32323333362e736f636b20c0843d2801308080b0a383c28d8d2a")
	recordedWrongVersion, _ = hex.DecodeString(
		"0f000000000000000f00000000000000000000000100000008011a0b08f4f7ffffffffffffff01")
)

func TestPacketsOfTheRealEngine(t *testing.T) {
	for want, packet := range map[framing][]byte{chunked: recordedNotifyReady, bare: recordedNotifyReady[headerSize:]} {
		var call drpc.Call
		got, err := readMessage(&packets{packet}, &call)
		if got != want || err != nil || call.Method != drpc.Method_NOTIFY_READY {
			t.Fatalf("got %v in framing %d, %v", &call, got, err)
		}
		s := session{Engine: Engine{SocketDir: "/tmp/tmpmy8lw8ol/0"}}
		notice, err := s.parseNotifyReady(call.Body)
		if err != nil || notice.Uri != "ofi+tcp;ofi_rxm://127.0.0.1:21600" || notice.Incarnation != 3033796742214320128 {
			t.Errorf("got %v, %v", notice, err)
		}
		var again packets
		if err := writeMessage(&again, got, &call); err != nil || !bytes.Equal(again[0], packet) {
			t.Errorf("it is written as %x, %v", again, err)
		}
	}

	var response drpc.Response
	var result drpc.Result
	_, err := readMessage(&packets{recordedWrongVersion}, &response)
	if err != nil || proto.Unmarshal(response.Body, &result) != nil || result.Error != -1036 {
		t.Errorf("got %v, %v", &result, err)
	}
}

func TestALongMessageArrivesWholeOrNotAtAll(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(1, 3).Draw(t, "chunks")*(maxPacket-headerSize) + rapid.IntRange(-9, 9).Draw(t, "extra")
		sent := &drpc.Call{Body: bytes.Repeat([]byte("abc"), size)[:size]}
		var wire packets
		if err := writeMessage(&wire, chunked, sent); err != nil {
			t.Fatal(err)
		}
		lost := rapid.IntRange(0, len(wire)-1).Draw(t, "lost")
		incomplete := slices.Delete(slices.Clone(wire), lost, lost+1)
		var got drpc.Call
		if _, err := readMessage(&incomplete, &got); err == nil {
			t.Fatal("a message was read without one of its chunks")
		}
		if _, err := readMessage(&wire, &got); err != nil || !proto.Equal(&got, sent) {
			t.Fatalf("got %d of %d bytes, %v", len(got.Body), size, err)
		}
	})
}

func FuzzReadMessage(f *testing.F) {
	f.Add(recordedNotifyReady, recordedWrongVersion)
	f.Add(recordedNotifyReady[headerSize:], []byte{})
	f.Fuzz(func(t *testing.T, first, second []byte) {
		var call, again drpc.Call
		if _, err := readMessage(&packets{first, second}, &call); err != nil {
			return
		}
		_, _ = new(session).parseNotifyReady(call.Body)
		var wire packets
		if err := writeMessage(&wire, chunked, &call); err != nil {
			t.Fatal(err)
		}
		if _, err := readMessage(&wire, &again); err != nil || !proto.Equal(&call, &again) {
			t.Errorf("%v comes back as %v, %v", &call, &again, err)
		}
	})
}

func FuzzEngineCalls(f *testing.F) {
	seed, _ := proto.Marshal(&drpc.NotifyReady{Uri: "ucx+tcp://10.0.0.1:1", Incarnation: 1, Socket: "/run/e/s"})
	f.Add(seed)
	f.Fuzz(func(t *testing.T, body []byte) {
		log, logged := logtest.NewNullLogger()
		s := &session{Engine: Engine{SocketDir: "/run/e", Log: logrus.NewEntry(log), Redact: strings.Clone}}
		notice, err := s.parseNotifyReady(body)
		if err == nil && (filepath.Dir(notice.Socket) != s.SocketDir || strings.ContainsAny(notice.Uri, " \n")) {
			t.Errorf("accepted %v", notice)
		}
		s.logEvent(body)
		if entry := logged.LastEntry(); entry != nil && strings.ContainsFunc(entry.Message, unicode.IsControl) {
			t.Errorf("logged %q", entry.Message)
		}
	})
}
