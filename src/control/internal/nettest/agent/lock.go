package agent

import (
	"encoding/binary"
	"errors"
	"net"
	"syscall"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
)

// lockPorts keeps the tests of other processes off the ports, such as a second one over ssh. Each lock is an abstract
// socket: it needs no file and no rights, and it ends with its process.
func lockPorts(ports []nettest.Port, test uint64) (unlock func(), err error) {
	var locks []net.Listener
	unlock = func() {
		for _, lock := range locks {
			lock.Close()
		}
	}
	for _, port := range ports {
		if port.LinkLayer == host.Loopback {
			continue
		}
		name := "@railyard-network-test/" + port.Name()
		lock, err := net.Listen("unix", name)
		switch {
		case err == nil:
			locks = append(locks, lock)
			go tellHolder(lock, test)
		case errors.Is(err, syscall.EADDRINUSE) && askHolder(name) != test: // two servers of one test may share a port
			unlock()
			return nil, errBusy
		}
	}
	return unlock, nil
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

// askHolder returns the test that holds a lock, or 0.
func askHolder(name string) (test uint64) {
	conn, err := net.DialTimeout("unix", name, time.Second)
	if err != nil {
		return 0
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_ = binary.Read(conn, binary.BigEndian, &test)
	return test
}
