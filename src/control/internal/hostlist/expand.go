// Package hostlist expands and folds lists such as node[01-16,20]:10001.
package hostlist

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const (
	// MaxHosts is the most hosts that one list may name.
	MaxHosts = 65536
	// maxName is DNS's limit, and room for a port.
	maxName = 260
)

var errTooMany = fmt.Errorf("it names more than the limit of %d hosts; split it", MaxHosts)

// Expand turns lists into host:port addresses, without repeats. Entries are
// separated by commas or spaces; one without a port gets defaultPort.
func Expand(lists []string, defaultPort uint16) ([]string, error) {
	var addresses []string
	for _, list := range lists {
		for _, entry := range split(list) {
			names, err := expandEntry(entry, MaxHosts-len(addresses))
			for i := 0; err == nil && i < len(names); i++ {
				names[i], err = address(names[i], defaultPort)
			}
			if err != nil {
				return nil, fmt.Errorf("host list %.80q: %w", entry, err)
			}
			addresses = append(addresses, names...)
		}
	}
	seen := make(map[string]bool, len(addresses))
	return slices.DeleteFunc(addresses, func(a string) bool {
		repeat := seen[a]
		seen[a] = true
		return repeat
	}), nil
}

// split cuts at the separators outside brackets.
func split(list string) []string {
	var entries []string
	start, inside := 0, false
	for i, r := range list + "," {
		switch {
		case r == '[' || r == ']':
			inside = r == '['
		case (r == ',' || unicode.IsSpace(r)) && (!inside || i == len(list)):
			if i > start {
				entries = append(entries, list[start:i])
			}
			start = i + len(string(r))
		}
	}
	return entries
}

// expandEntry multiplies out the brackets of one entry, into at most room names.
func expandEntry(entry string, room int) ([]string, error) {
	names := []string{""}
	if literal, rest, ok := strings.Cut(entry, "]"); ok && strings.HasPrefix(literal, "[") && strings.Contains(literal, ":") {
		names[0], entry = literal+"]", rest // an IPv6 address, not a range
	}
	for {
		text, rest, open := strings.Cut(entry, "[")
		ranges, rest, closed := strings.Cut(rest, "]")
		if open != closed || strings.Contains(text, "]") {
			return nil, errors.New("a bracket is not matched; write ranges as node[01-16,20]")
		}
		numbers := []string{""}
		if open {
			var err error
			if numbers, err = expandRanges(ranges); err != nil {
				return nil, err
			}
		}
		if len(names)*len(numbers) > room {
			return nil, errTooMany
		}
		product := make([]string, 0, len(names)*len(numbers))
		for _, name := range names {
			for _, number := range numbers {
				if len(name)+len(text)+len(number) > maxName {
					return nil, errors.New("a name is longer than DNS allows; check for a missing comma")
				}
				product = append(product, name+text+number)
			}
		}
		if names, entry = product, rest; !open {
			return names, nil
		}
	}
}

// expandRanges reads "01-16,20". A range is padded to the width of its start.
func expandRanges(ranges string) ([]string, error) {
	var numbers []string
	for span := range strings.SplitSeq(ranges, ",") {
		from, to, isRange := strings.Cut(span, "-")
		if from, to = strings.TrimSpace(from), strings.TrimSpace(to); !isRange {
			to = from
		}
		first, errFirst := strconv.ParseUint(from, 10, 63)
		last, errLast := strconv.ParseUint(to, 10, 63)
		if errFirst != nil || errLast != nil || first > last || len(from) > maxDigits {
			return nil, fmt.Errorf("%.40q is not a rising range of numbers; write it as 01-16", span)
		}
		if last-first >= uint64(MaxHosts-len(numbers)) {
			return nil, errTooMany
		}
		for n := first; n <= last; n++ {
			numbers = append(numbers, fmt.Sprintf("%0*d", len(from), n))
		}
	}
	return numbers, nil
}

// address checks one name and gives it its port.
func address(name string, defaultPort uint16) (string, error) {
	host, port, err := net.SplitHostPort(name)
	if err != nil { // no port, or an IPv6 address without brackets
		host, port = strings.TrimSuffix(strings.TrimPrefix(name, "["), "]"), strconv.Itoa(int(defaultPort))
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return "", fmt.Errorf("%q is not a port; use 1 to 65535", port)
	}
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"
	if ip, err := netip.ParseAddr(host); err == nil && strings.Trim(ip.Zone(), letters) == "" {
		host = ip.String()
	} else if host == "" || strings.Trim(host, letters) != "" {
		return "", fmt.Errorf("%q is neither a host name nor an IP address; write an IPv6 address with a port as [fd00::1]:10001", host)
	}
	return net.JoinHostPort(host, strconv.FormatUint(number, 10)), nil
}
