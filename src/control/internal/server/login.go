package server

import (
	"bufio"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/railyard-hpc/railyard/src/control/internal/inspect"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest/agent"
	"github.com/railyard-hpc/railyard/src/control/internal/probe"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/proto/ctl"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// sshd may take hours to notice a connection that was cut without a word, so a login looks for itself.
const (
	loginPing    = time.Second
	loginSilence = 5 * time.Second  // after a ping
	loginStart   = 30 * time.Second // for dmg's first words
)

// ServeLogin is `daos_server stdio`, which `dmg --ssh` runs. It serves the questions about this host on stdin and
// stdout, until those close or go silent. It opens no port and keeps no state. The login has checked who is asking.
func ServeLogin(ctx context.Context) error {
	// Left alone, these would end the process before it has ended its children.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	if _, err := fmt.Printf("\n%s%s\n", rpc.LoginMark, rpc.LoginReady); err != nil {
		return err
	}
	conn := rpc.Pipe(os.Stdin, os.Stdout)
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_ = conn.SetReadDeadline(time.Now().Add(loginStart)) // gRPC clears it
	listener := &oneConnection{Conn: conn, input: bufio.NewReader(conn), closed: make(chan struct{})}
	setup, err := rpc.ReadSetup(listener.input)
	if err != nil {
		return fmt.Errorf("this command is for `dmg --ssh`, and cannot read what it was sent: %w", err)
	}

	login := inspect.NewLogin(setup, probe.NewForCommand())
	grpcServer := grpc.NewServer(
		grpc.MaxRecvMsgSize(rpc.MaxMessage),
		grpc.WaitForHandlers(true),
		grpc.ConnectionTimeout(loginStart),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: loginPing, Timeout: loginSilence}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: loginPing, PermitWithoutStream: true}),
	)
	defer grpcServer.Stop()
	answers := network{host: login.Host, plan: login.Plan, check: login.Check, snapshot: login.Snapshot}
	ctl.RegisterCtlSvcServer(grpcServer, answers)
	pb.RegisterNetworkServer(grpcServer, answers)
	agent.New(agent.Config{Fabric: login.Config.Fabric, Plan: login.Plan}).Register(grpcServer)
	_ = grpcServer.Serve(listener) // it ends only with the connection
	return nil
}

// oneConnection is a connection, and a listener that yields only that one and ends with it.
type oneConnection struct {
	net.Conn
	input    *bufio.Reader // on Conn
	accepted bool
	closing  sync.Once
	closed   chan struct{}
}

func (c *oneConnection) Read(data []byte) (int, error) { return c.input.Read(data) }

func (c *oneConnection) Addr() net.Addr { return c.LocalAddr() }

func (c *oneConnection) Accept() (net.Conn, error) {
	if c.accepted {
		<-c.closed
		return nil, net.ErrClosed
	}
	c.accepted = true
	return c, nil
}

func (c *oneConnection) Close() error {
	c.closing.Do(func() { close(c.closed) })
	return c.Conn.Close()
}

// PrintDigest writes the SHA-256 of the running program, by which `dmg --ssh` checks a copy.
// Unlike sha256sum, that also shows that the copy runs on this host.
func PrintDigest() error {
	program, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer program.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, program); err != nil {
		return err
	}
	_, err = fmt.Printf("%x\n", hash.Sum(nil))
	return err
}
