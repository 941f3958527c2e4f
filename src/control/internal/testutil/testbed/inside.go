package testbed

import (
	"fmt"
	"runtime"

	"github.com/vishvananda/netns"
)

// Inside calls open in a host's network. The sockets that it opens stay there,
// so that the test itself can serve or call on the host.
func (n *Network) Inside(h *Host, open func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	outside, err := netns.Get()
	if err != nil {
		return err
	}
	defer outside.Close()
	inside, err := netns.GetFromPid(n.holders[h.Name])
	if err != nil {
		return err
	}
	defer inside.Close()
	if err := netns.Set(inside); err != nil {
		return err
	}
	defer func() {
		if err := netns.Set(outside); err != nil {
			panic(fmt.Errorf("cannot leave the network of %s: %w", h.Name, err))
		}
	}()
	return open()
}
