package rpc

import (
	"bufio"
	"context"
	"io"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

const (
	// LoginMark starts each line that is meant for dmg, among whatever else a login prints.
	LoginMark = "@railyard "
	// LoginReady follows LoginMark when `daos_server stdio` waits for its Setup.
	// Its number changes when programs of two releases could misunderstand each other.
	LoginReady = "ready 1"
)

// WriteSetup sends what `daos_server stdio` reads before it serves gRPC.
func WriteSetup(w io.Writer, s answer.Setup) error {
	_, err := protodelim.MarshalTo(w, &pb.LoginSetup{
		ConfigPath: s.ConfigPath, Config: s.Config, Provider: s.Provider, Interfaces: s.Interfaces,
	})
	return err
}

// ReadSetup is the inverse of WriteSetup.
func ReadSetup(r *bufio.Reader) (answer.Setup, error) {
	var m pb.LoginSetup
	err := protodelim.UnmarshalOptions{MaxSize: MaxMessage}.UnmarshalFrom(r, &m)
	return answer.Setup{ConfigPath: m.ConfigPath, Config: m.Config, Provider: m.Provider, Interfaces: m.Interfaces}, err
}

// Pipe makes a connection of two streams, with deadlines. Closing it closes out. When in ends, so does the connection.
func Pipe(in io.Reader, out io.WriteCloser) net.Conn {
	ours, theirs := net.Pipe()
	go func() {
		_, _ = io.Copy(theirs, in) // however it ends, the connection is over
		theirs.Close()
	}()
	go func() {
		_, _ = io.Copy(out, theirs)
		theirs.Close()
		out.Close()
	}()
	return ours
}

// DialPipe speaks gRPC over a connection that is already open and secure. Once that ends, calls fail with lost.
func DialPipe(conn net.Conn, lost error, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	unused := make(chan net.Conn, 1)
	unused <- conn
	close(unused)
	dial := func(context.Context, string) (net.Conn, error) {
		if conn, ok := <-unused; ok {
			return conn, nil
		}
		return nil, lost
	}
	w := &watcher{TransportCredentials: insecure.NewCredentials(), closed: lost}
	return w.newClient("pipe", append(options, grpc.WithContextDialer(dial), grpc.WithIdleTimeout(0)))
}
