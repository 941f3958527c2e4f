// Package hostlist expands and folds lists such as node[01-16,20]:10001.
package hostlist

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const (
	// maxHosts is the most hosts that one list may name.
	maxHosts = 65536
	// maxName is DNS's limit.
	maxName     = 253
	maxBrackets = 8
	nameLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"
)

// Error is a list that cannot be read.
type Error struct {
	List       int // its place among Expand's lists
	Cause, Fix string
}

func (e *Error) Error() string { return e.Cause + "; " + e.Fix }

func tooMany() *Error {
	return &Error{Cause: fmt.Sprintf("it names more than the limit of %d hosts", maxHosts), Fix: "split the list"}
}

func tooLong() *Error {
	return &Error{Cause: "a name is longer than DNS allows", Fix: "check for a missing comma"}
}

// Expand turns lists into host:port addresses, without repeats. Entries are
// separated by commas or spaces; one without a port gets defaultPort.
func Expand(lists []string, defaultPort uint16) ([]string, error) {
	var addresses []string
	for index, list := range lists {
		for _, entry := range split(list) {
			names, err := expandEntry(entry, maxHosts-len(addresses))
			for i := 0; err == nil && i < len(names); i++ {
				names[i], err = address(names[i], defaultPort)
			}
			if err != nil {
				return nil, &Error{index, fmt.Sprintf("host list %.80q: %s", entry, err.Cause), err.Fix}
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
func expandEntry(entry string, room int) ([]string, *Error) {
	if strings.Count(entry, "[") > maxBrackets {
		return nil, &Error{
			Cause: fmt.Sprintf("it has more than the limit of %d ranges in a name", maxBrackets),
			Fix:   "check for a missing comma",
		}
	}
	names := []string{""}
	literal, rest, ok := strings.Cut(entry, "]")
	if ok && strings.HasPrefix(literal, "[") && strings.Contains(literal, ":") {
		names[0], entry = literal+"]", rest // an IPv6 address, not a range
	}
	for {
		text, rest, open := strings.Cut(entry, "[")
		ranges, rest, closed := strings.Cut(rest, "]")
		if open != closed || strings.Contains(text, "]") {
			return nil, &Error{Cause: "a bracket is not matched", Fix: "write ranges as node[01-16,20]"}
		}
		numbers := []string{""}
		if open {
			var err *Error
			if numbers, err = expandRanges(ranges); err != nil {
				return nil, err
			}
		}
		if len(names)*len(numbers) > room {
			return nil, tooMany()
		}
		product := make([]string, 0, len(names)*len(numbers))
		for _, name := range names {
			for _, number := range numbers {
				if len(name)+len(text)+len(number) > maxName+len("[]:65535") {
					return nil, tooLong()
				}
				product = append(product, name+text+number)
			}
		}
		if !open {
			return product, nil
		}
		names, entry = product, rest
	}
}

// expandRanges reads "01-16,20". A range is padded to the width of its start.
func expandRanges(ranges string) ([]string, *Error) {
	var numbers []string
	for span := range strings.SplitSeq(ranges, ",") {
		from, to, isRange := strings.Cut(span, "-")
		from, to = strings.TrimSpace(from), strings.TrimSpace(to)
		if !isRange {
			to = from
		}
		first, errFirst := strconv.ParseUint(from, 10, 63)
		last, errLast := strconv.ParseUint(to, 10, 63)
		if errFirst != nil || errLast != nil || first > last || len(from) > maxDigits {
			return nil, &Error{Cause: fmt.Sprintf("%.40q is not a rising range of numbers", span), Fix: "write it as 01-16"}
		}
		if last-first >= uint64(maxHosts-len(numbers)) {
			return nil, tooMany()
		}
		for n := first; n <= last; n++ {
			numbers = append(numbers, fmt.Sprintf("%0*d", len(from), n))
		}
	}
	return numbers, nil
}

// IsName reports whether a list can hold this as the name of a host.
func IsName(host string) bool {
	return host != "" && len(host) <= maxName && strings.Trim(host, nameLetters) == ""
}

// address checks one name and gives it its port.
func address(name string, defaultPort uint16) (string, *Error) {
	host, port, err := net.SplitHostPort(name)
	if err != nil { // no port, or an IPv6 address without brackets
		host, port = strings.TrimSuffix(strings.TrimPrefix(name, "["), "]"), strconv.Itoa(int(defaultPort))
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return "", &Error{Cause: fmt.Sprintf("%q is not a port", port), Fix: "use 1 to 65535"}
	}
	if len(host) > maxName {
		return "", tooLong()
	}
	if ip, err := netip.ParseAddr(host); err == nil && strings.Trim(ip.Zone(), nameLetters) == "" {
		host = ip.String()
	} else if !IsName(host) {
		return "", &Error{
			Cause: fmt.Sprintf("%q is neither a host name nor an IP address", host),
			Fix:   "write node1, node[1-4]:10001 or [fd00::1]:10001",
		}
	}
	return net.JoinHostPort(host, strconv.FormatUint(number, 10)), nil
}
