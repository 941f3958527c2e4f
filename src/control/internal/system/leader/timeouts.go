package leader

import "time"

// Timeouts are the times of membership. Both ends of a session must use the same.
type Timeouts struct {
	Heartbeat time.Duration // the unit of retries and surveys; an idle member sends a message every two
	Session   time.Duration // either end drops a session that was quiet for this long
	Rejoin    time.Duration // for a member to open a new session before it counts as unresponsive
	Leave     time.Duration // for a server that stops to tell the leader
	Election  time.Duration // for a replica to miss its leader, and for a leader to miss its majority
	Search    time.Duration // for a leader to be found before the system counts as having no quorum
}

// DefaultTimeouts are those of every real server. Tests set shorter ones.
var DefaultTimeouts = Timeouts{
	Heartbeat: time.Second,
	Session:   5 * time.Second,
	Rejoin:    3 * time.Second,
	Leave:     2 * time.Second,
	Election:  time.Second, // with less, the handshakes of a thousand joins can depose a leader
	Search:    5 * time.Second,
}
