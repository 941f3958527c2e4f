package agent

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
)

const lockPrefix = "@railyard-network-test/"

// portLocks keep the tests of other processes off the ports, such as a second one over ssh. Each lock is an abstract
// socket: it needs no file and no rights, and it ends with its process.
type portLocks []net.Listener

func (locks portLocks) release() {
	for _, lock := range locks {
		lock.Close()
	}
}

// lockPorts takes all locks or none. Any user can take such a lock, so a test that has waited long enough goes ahead
// unless root or our own user holds it. The warnings say where it did.
func lockPorts(ports []nettest.Port, test uint64, waited bool) (locks portLocks, warnings finding.List, err error) {
	for _, port := range ports {
		if port.LinkLayer == host.Loopback {
			continue
		}
		lock, err := net.Listen("unix", lockPrefix+port.Name())
		if err == nil {
			locks = append(locks, lock)
			go tellHolder(lock, test)
		}
		if !errors.Is(err, syscall.EADDRINUSE) {
			continue
		}
		switch held := askHolder(lockPrefix + port.Name()); {
		case held.test == test: // two servers of one test may share a port
		case held.trusted || !waited:
			locks.release()
			return nil, nil, errBusy
		default:
			warnings.Add(finding.New(finding.Warning, nettest.CodeLockHeld,
				"%s holds the network test's lock, so the test went ahead without it", held.who).
				WithFix("unless that is another test, end the process; ss -xap | grep railyard-network-test shows it"))
		}
	}
	return locks, warnings, nil
}

func tellHolder(lock net.Listener, test uint64) {
	for {
		conn, err := lock.Accept()
		if err != nil {
			return
		}
		_ = binary.Write(conn, binary.BigEndian, test)
		conn.Close()
	}
}

// holder is the process that has a lock.
type holder struct {
	who     string
	trusted bool   // it runs as root or as our own user
	test    uint64 // 0 if it does not say
}

func askHolder(name string) holder {
	held := holder{who: "a process that does not answer"}
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: name}) // fails at once if the holder's queue is full
	if err != nil {
		return held
	}
	defer conn.Close()
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // the connection is open
			if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				held.who = fmt.Sprint("a process of user ", peer.Uid)
				held.trusted = peer.Uid == 0 || int(peer.Uid) == os.Geteuid()
			}
		})
	}
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_ = binary.Read(conn, binary.BigEndian, &held.test)
	return held
}
