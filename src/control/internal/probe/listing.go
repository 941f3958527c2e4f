package probe

import (
	"errors"
	"fmt"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
)

// listing is what netlink tells of the host. It is shared, and must not be changed.
type listing struct {
	links      []netlink.Link
	interfaces []host.Interface
	routing    *host.Routing // nil until it is needed
}

// keptListing is a server's listing, which holds until the kernel announces a change.
// With hundreds of veths, listing them again is more than half the cost of a check.
type keptListing struct {
	listing *listing
	changes changes
}

func (k *keptListing) get(fresh bool) (*listing, error) {
	if k.listing != nil {
		if !fresh && !k.changes.seen() {
			return k.listing, nil
		}
		k.listing = nil
		k.changes.close()
	}
	var err error
	if k.changes, err = watchChanges(linkGroups | routeGroups); err != nil {
		return nil, err
	}
	if k.listing, err = listLinks(); err != nil {
		k.changes.close()
	}
	return k.listing, err
}

// Netlink's groups of announcements, as masks.
const (
	linkGroups = unix.RTMGRP_LINK | unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR
	// Removing a nexthop object or setting a sysctl can change routes without an announcement of theirs.
	routeGroups = unix.RTMGRP_IPV4_ROUTE | unix.RTMGRP_IPV6_ROUTE | unix.RTMGRP_IPV4_RULE |
		1<<(unix.RTNLGRP_IPV6_RULE-1) | 1<<(unix.RTNLGRP_NEXTHOP-1) |
		1<<(unix.RTNLGRP_IPV4_NETCONF-1) | 1<<(unix.RTNLGRP_IPV6_NETCONF-1)
)

// changes notices any change that some groups announce, even one that is undone at once.
type changes struct{ socket int }

func watchChanges(groups uint32) (changes, error) {
	socket, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_ROUTE)
	if err == nil {
		if err = unix.Bind(socket, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: groups}); err != nil {
			unix.Close(socket)
		}
	}
	if err != nil {
		return changes{}, fmt.Errorf("cannot watch the network interfaces: %w; a sandbox must allow netlink sockets", err)
	}
	return changes{socket}, nil
}

func (c changes) seen() bool {
	_, _, err := unix.Recvfrom(c.socket, make([]byte, 1), unix.MSG_PEEK)
	return !errors.Is(err, unix.EAGAIN)
}

func (c changes) close() { unix.Close(c.socket) }
