// Package daostest stands in for daos_engine where DAOS is not installed. It does what release 2.9.100 was seen to do,
// and in its 2.6 mode what that release's source says. It shares no framing code with package daos.
package daostest

import (
	"encoding/binary"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/src/proto/drpc"
)

// Variable makes a test binary the stand-in. Its value is the release to follow: 2.6 or 2.9.
const Variable = "STAND_IN_FOR_DAOS"

// DAOS's error codes.
const (
	errInvalid = -1003
	errVersion = -1036
)

type engine struct {
	headers bool // on dRPC packets
	setUp   chan struct{}

	mu                  sync.Mutex
	rank                uint32
	minVersion, version uint32
}

// RunIfAsked acts as an engine and exits, if Variable is set.
func RunIfAsked() {
	release := os.Getenv(Variable)
	if release == "" {
		return
	}
	terminate := make(chan os.Signal, 1)
	signal.Notify(terminate, syscall.SIGTERM)
	flags := flag.NewFlagSet("daos_engine", flag.ExitOnError)
	for name := range strings.FieldsSeq("t x T r H g p") {
		flags.String(name, "", "")
	}
	sockets, storage, index := flags.String("d", "", ""), flags.String("s", "", ""), flags.Int("I", 0, "")
	check(flags.Parse(os.Args[1:]))
	if !strings.Contains(os.Getenv("PMEMOBJ_CONF"), "sds.at_create=0") {
		log.Fatal("the real engine aborts without sds.at_create=0")
	}
	check(os.Mkdir(filepath.Join(*storage, "daos_sys"), 0o700))
	if path := os.Getenv("D_LOG_FILE"); path != "" {
		file := must(os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644))
		log.SetOutput(io.MultiWriter(os.Stderr, file))
	}
	if key := os.Getenv("D_PROVIDER_AUTH_KEY"); key != "" {
		log.Print("D_PROVIDER_AUTH_KEY = ", key)
	}
	segment := takeTelemetry(0x10242048 + *index)

	e := &engine{headers: release != "2.6", setUp: make(chan struct{})}
	notice := &drpc.NotifyReady{
		Uri: e.listenOnFabric(), Contexts: 3, Index: uint32(*index), Targets: 1, Incarnation: uint64(time.Now().UnixNano()),
		Socket: fmt.Sprintf("%s/daos_engine_%d.sock", *sockets, os.Getpid()),
	}
	go serve(must(net.Listen("unixpacket", notice.Socket)), e.answer)
	server := must(net.Dial("unixpacket", *sockets+"/daos_server.sock"))
	e.send(server, &drpc.Call{Module: 3, Method: drpc.Method_NOTIFY_READY, Body: must(proto.Marshal(notice))})
	e.receive(server, &drpc.Response{})

	<-e.setUp // SIGTERM waits for this
	<-terminate
	must(unix.SysvShmCtl(segment, unix.IPC_RMID, nil))
	os.Exit(0)
}

// takeTelemetry removes whatever has the key, even if it is in use.
func takeTelemetry(key int) int {
	if old, err := unix.SysvShmGet(key, 0, 0); err == nil {
		must(unix.SysvShmCtl(old, unix.IPC_RMID, nil))
	}
	segment := must(unix.SysvShmGet(key, 4096, unix.IPC_CREAT|0o660))
	must(unix.SysvShmAttach(segment, 0, 0))
	return segment
}

// listenOnFabric opens three ports in a row, and takes other engines' broadcasts on them.
func (e *engine) listenOnFabric() (uri string) {
	first, _ := strconv.Atoi(os.Getenv("D_PORT"))
	for context := range 3 {
		port := 0
		if first != 0 {
			port = first + context
		}
		listener := must(net.Listen("tcp", net.JoinHostPort(os.Getenv("RAILYARD_IP"), strconv.Itoa(port))))
		go serve(listener, func(conn net.Conn) {
			var group drpc.GroupUpdate
			if encoded, err := io.ReadAll(conn); err == nil && proto.Unmarshal(encoded, &group) == nil {
				e.takeGroup(&group)
			}
		})
		if context == 0 {
			uri = os.Getenv("D_PROVIDER") + "://" + listener.Addr().String()
		}
	}
	return uri
}

func (e *engine) answer(conn net.Conn) {
	var call drpc.Call
	e.receive(conn, &call)
	response, result := &drpc.Response{Sequence: call.Sequence}, &drpc.Result{}
	switch {
	case call.Module != 2:
		log.Fatal("a call of module ", call.Module)
	case call.Method == drpc.Method_SET_RANK:
		result.Error = e.setRank(call.Body)
	case call.Method == drpc.Method_SET_UP:
		close(e.setUp)
	case call.Method == drpc.Method_GROUP_UPDATE:
		var group drpc.GroupUpdate
		check(proto.Unmarshal(call.Body, &group))
		if result.Error = e.takeGroup(&group); result.Error == 0 {
			defer broadcast(&group)
		}
	case call.Method == drpc.Method_GROUP_STATUS && e.headers:
		result.Error = e.groupStatus(call.Body)
	default:
		response.Status = drpc.Status_UNKNOWN_METHOD
	}
	response.Body = must(proto.Marshal(result))
	e.send(conn, response)
}

func (e *engine) setRank(body []byte) int32 {
	var request drpc.SetRank
	check(proto.Unmarshal(body, &request))
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.minVersion != 0 || request.GroupVersion == 0 {
		return errInvalid
	}
	e.rank, e.minVersion = request.Rank, request.GroupVersion
	return 0
}

func (e *engine) groupStatus(body []byte) int32 {
	var request drpc.GroupStatus
	check(proto.Unmarshal(body, &request))
	e.mu.Lock()
	defer e.mu.Unlock()
	if request.Version != 0 && request.Version != e.version {
		return errVersion
	}
	return 0
}

func (e *engine) takeGroup(group *drpc.GroupUpdate) int32 {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case group.Version <= e.version:
		return 0
	case e.minVersion == 0 || group.Version < e.minVersion:
		return errVersion
	case !slices.ContainsFunc(group.Members, func(m *drpc.GroupUpdate_Member) bool { return m.Rank == e.rank }):
		check(syscall.Kill(os.Getpid(), syscall.SIGKILL))
	}
	log.Printf("updated group: %d -> %d: %d ranks", e.version, group.Version, len(group.Members))
	e.version = group.Version
	return 0
}

func broadcast(group *drpc.GroupUpdate) {
	for _, member := range group.Members {
		_, address, _ := strings.Cut(member.Uri, "://")
		if conn, err := net.DialTimeout("tcp", address, time.Second); err == nil {
			_, _ = conn.Write(must(proto.Marshal(group)))
			conn.Close()
		}
	}
}

func (e *engine) send(conn net.Conn, message proto.Message) {
	var packet []byte
	encoded := must(proto.Marshal(message))
	if e.headers {
		size := uint64(len(encoded))
		packet = must(binary.Append(nil, binary.NativeEndian, struct {
			Size, ChunkSize uint64
			Index, Count    uint32
		}{size, size, 0, 1}))
	}
	_, _ = conn.Write(append(packet, encoded...)) // the caller may have given up
}

// receive takes messages of one packet only.
func (e *engine) receive(conn net.Conn, message proto.Message) {
	packet := make([]byte, 128<<10)
	n, _ := conn.Read(packet) // without headers, a plain "success" is an empty packet, which Go takes for the end
	packet = packet[:n]
	if e.headers {
		packet = packet[24:]
	}
	check(proto.Unmarshal(packet, message))
}

func serve(listener net.Listener, handle func(net.Conn)) {
	for {
		conn := must(listener.Accept())
		go func() {
			defer conn.Close()
			handle(conn)
		}()
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
