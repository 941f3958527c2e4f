package hostlist

import (
	"fmt"
	"net"
	"strconv"
	"strings"
)

// ExpandLogins turns lists into names for ssh, without repeats. An entry may start with "user@".
// It may end in controlPort, so that one list serves with and without ssh, but the names have no port.
// No name starts with a hyphen or holds anything that a shell would read.
func ExpandLogins(lists []string, controlPort uint16) ([]string, error) {
	var logins []string
	seen := map[string]bool{}
	for index, list := range lists {
		for _, entry := range split(list) {
			names, err := expandLogin(entry, controlPort, maxHosts-len(logins))
			if err != nil {
				return nil, &Error{index, fmt.Sprintf("host list %.80q: %s", entry, err.Cause), err.Fix}
			}
			for _, name := range names {
				if !seen[name] {
					logins = append(logins, name)
				}
				seen[name] = true
			}
		}
	}
	return logins, nil
}

func expandLogin(entry string, controlPort uint16, room int) ([]string, *Error) {
	user := entry[:strings.LastIndexByte(entry, '@')+1] // a directory service's user may hold an @ too
	if strings.IndexAny(user, "@-") == 0 || strings.Trim(user, nameLetters+"@") != "" || len(user) > maxName {
		return nil, &Error{Cause: fmt.Sprintf("%.40q is not a user's name", user), Fix: "write admin@node[1-4]"}
	}
	names, bad := expandEntry(entry[len(user):], room)
	if bad != nil {
		return nil, bad
	}
	for i, name := range names {
		if name, bad = address(name, controlPort); bad != nil {
			return nil, bad
		}
		host, port, _ := net.SplitHostPort(name)
		switch {
		case strings.HasPrefix(host, "-"):
			return nil, &Error{Cause: "a host's name cannot start with a hyphen", Fix: "check the list"}
		case port != strconv.Itoa(int(controlPort)):
			return nil, &Error{Cause: "a login takes no port", Fix: "set the Port of sshd in ~/.ssh/config"}
		}
		names[i] = user + host
	}
	return names, nil
}

// LoginHost is a login's name without its user.
func LoginHost(login string) string { return login[strings.LastIndexByte(login, '@')+1:] }

// WithoutPorts gives the host of each host:port address.
func WithoutPorts(addresses []string) []string {
	hosts := make([]string, len(addresses))
	for i, address := range addresses {
		hosts[i], _, _ = net.SplitHostPort(address)
	}
	return hosts
}
