// Command greeter is an example of an engine that finds its peers. It listens on a free port of its fabric
// address, publishes that, and greets each other rank once for every address that the rank has had.
//
//	engines:
//	  - fabric_iface: eth0
//	    command: [/usr/local/bin/greeter]
//	    ready: notify
//
// It needs only Go's standard library: go build -o greeter main.go
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"os"
	"strings"
	"time"
)

// peer is an entry of the file that RAILYARD_PEERS names.
type peer struct {
	Rank  int    `json:"rank"`
	Host  string `json:"host"`
	State string `json:"state"`
	URI   string `json:"uri"`
}

var self = "rank " + os.Getenv("RAILYARD_RANK")

func main() {
	log.SetFlags(0) // the server's log adds the time
	listener, err := net.Listen("tcp", net.JoinHostPort(os.Getenv("RAILYARD_IP"), "0"))
	if err != nil {
		log.Fatal(err)
	}
	go serve(listener)
	uri := "tcp://" + listener.Addr().String()
	if err := notify("URI=" + uri + "\nREADY=1"); err != nil {
		log.Fatal("this engine needs `ready: notify`: ", err)
	}

	greeted := map[int]string{} // the address at which each rank has answered
	for range time.Tick(200 * time.Millisecond) {
		peers, err := readPeers()
		if err != nil {
			log.Fatal(err)
		}
		for _, p := range peers {
			if p.State != "joined" || p.URI == uri || greeted[p.Rank] == p.URI {
				continue
			}
			// The list may be a moment behind, so a failure is simply tried again.
			if answer, err := greet(p.URI); err == nil {
				greeted[p.Rank] = p.URI
				log.Printf("rank %d on %s at %s answers: %s", p.Rank, p.Host, p.URI, answer)
			}
		}
	}
}

// notify sends a message to the server, as a service does to systemd.
func notify(message string) error {
	conn, err := net.Dial("unixgram", os.Getenv("NOTIFY_SOCKET"))
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.Write([]byte(message))
	return err
}

// readPeers opens the file by its name each time, because the server replaces it with a new one.
func readPeers() ([]peer, error) {
	content, err := os.ReadFile(os.Getenv("RAILYARD_PEERS"))
	if err != nil {
		return nil, err
	}
	var file struct {
		Ranks []peer `json:"ranks"`
	}
	err = json.Unmarshal(content, &file)
	return file.Ranks, err
}

func greet(uri string) (answer string, err error) {
	conn, err := net.DialTimeout("tcp", strings.TrimPrefix(uri, "tcp://"), time.Second)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	fmt.Fprintln(conn, self)
	return readLine(conn)
}

func serve(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			log.Fatal(err)
		}
		go func() {
			defer conn.Close()
			if caller, err := readLine(conn); err == nil {
				fmt.Fprintf(conn, "hello %s, this is %s\n", caller, self)
			}
		}()
	}
}

func readLine(conn net.Conn) (string, error) {
	if err := conn.SetReadDeadline(time.Now().Add(5 * time.Second)); err != nil {
		return "", err
	}
	line, err := bufio.NewReader(conn).ReadSlice('\n')
	return strings.TrimSpace(string(line)), err
}
