package probe

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/vishvananda/netlink"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/counters"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
)

// Link is the state of an interface or an RDMA port, as far as it is watched.
type Link struct {
	Name     string
	State    string
	Up       bool
	RateGbps float64
	MTU      int
	// CarrierChanges shows a flap that was over before the kernel announced it.
	CarrierChanges uint64
}

// PollInterval is how often RDMA ports are read: the kernel does not announce their changes.
const PollInterval = 3 * time.Second

// interfaceInterval is how often interfaces are read although no change was announced.
// None is for the old name of an interface that is renamed.
const interfaceInterval = 30 * time.Second

// Watched is what Watch looks at.
type Watched struct {
	Interfaces []string
	Ports      []host.PortID
}

// Watch reports the state of each interface and port at once, and again whenever it changes, until ctx ends.
// It asks which they are each time that it reads the ports.
func Watch(ctx context.Context, which func() Watched, log logrus.FieldLogger, report func(Link)) {
	var watched Watched
	root, last := os.DirFS("/"), map[string]Link{}
	note := func(link Link) {
		if last[link.Name] != link {
			last[link.Name] = link
			report(link)
		}
	}
	noteInterface := func(link netlink.Link) {
		i := describe(link)
		note(Link{
			Name: i.Name, State: string(i.State), Up: i.State == host.LinkUp, MTU: i.MTU,
			RateGbps: float64(host.ReadSpeed(root, i.Name)) / 1000, CarrierChanges: counters.CarrierChanges(root, i.Name),
		})
	}
	logged := map[string]bool{}
	logOnce := func(what string, err error) {
		if !logged[what] {
			logged[what] = true
			log.WithError(err).Warn(what)
		}
	}
	var updates <-chan netlink.LinkUpdate
	unsubscribe := func() {}
	defer func() { // the subscriber ends only once it can send, and sees that it must stop
		for updates != nil {
			if _, open := <-updates; !open {
				return
			}
		}
	}()
	readInterfaces := func() {
		for _, name := range watched.Interfaces {
			link, err := netlink.LinkByName(name)
			switch {
			case err == nil:
				noteInterface(link)
			case errors.As(err, new(netlink.LinkNotFoundError)):
				note(Link{Name: name, State: "gone"})
			default:
				logOnce("cannot read the state of "+name, err)
			}
		}
	}
	portTick, interfaceTick := time.Tick(PollInterval), time.Tick(interfaceInterval)
	for ctx.Err() == nil {
		watched = which()
		// A subscription ends when its socket overflows.
		if updates == nil {
			unsubscribe()
			var err error
			updates, unsubscribe, err = subscribe(ctx)
			if err != nil {
				logOnce("cannot subscribe to changes of interfaces, so a short outage may go unseen", err)
			}
			readInterfaces()
		}
		for _, id := range watched.Ports {
			state, rate := host.ReadPortLink(root, id)
			note(Link{Name: id.String(), State: cmp.Or(state, "gone"), Up: state == host.PortActive, RateGbps: rate})
		}
		for waiting := true; waiting; {
			select {
			case update, open := <-updates:
				if !open {
					updates = nil
				} else if slices.Contains(watched.Interfaces, update.Attrs().Name) {
					noteInterface(update.Link)
				}
			case <-interfaceTick:
				readInterfaces()
			case <-portTick:
				waiting = false
			case <-ctx.Done():
				waiting = false
			}
		}
	}
}

// subscribe delivers the kernel's announcements. Their socket stays open until ctx ends or unsubscribe is called,
// even after it has overflowed.
func subscribe(ctx context.Context) (_ <-chan netlink.LinkUpdate, unsubscribe func(), _ error) {
	ctx, unsubscribe = context.WithCancel(ctx)
	updates := make(chan netlink.LinkUpdate)
	if err := netlink.LinkSubscribe(updates, ctx.Done()); err != nil {
		return nil, unsubscribe, err
	}
	return updates, unsubscribe, nil
}
