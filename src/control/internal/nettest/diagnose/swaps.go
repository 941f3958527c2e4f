package diagnose

import "slices"

// joinSwaps makes one culprit of a port whose traffic arrives on another port of its host, and that other port if it
// reaches nobody. Swapped cables look like this while the peers still know one port by its old MAC address.
func (d *diagnosis) joinSwaps(culprits []culprit) []culprit {
	for i := 0; i < len(culprits); i++ {
		c := &culprits[i]
		if !c.isOnePort(wrongInterface) {
			continue
		}
		strays := d.strayed(c.example(), c.example().shown)
		silent := slices.IndexFunc(culprits, func(other culprit) bool {
			p := other.ports[0]
			return other.isOnePort(unreachable) && p.host == c.ports[0].host &&
				slices.Contains(strays, stray{c.ports[0], receiving, p.counted})
		})
		if silent >= 0 {
			c.ports, c.links = append(c.ports, culprits[silent].ports...), append(c.links, culprits[silent].links...)
			culprits, i = slices.Delete(culprits, silent, silent+1), -1 // the places have changed
		}
	}
	return culprits
}

func (c culprit) isOnePort(s symptom) bool {
	return c.scope == ofPorts && c.symptom == s && len(c.ports) == 1
}

// pairSuspectedSwaps has two lost ports on different rails name each other, if they are the only ones.
// Traffic cannot tell a swap between two hosts from two bad cables.
func pairSuspectedSwaps(culprits []culprit) {
	lost := filter(culprits, func(c culprit) bool { return c.isOnePort(unreachable) || c.isOnePort(wrongInterface) })
	if len(lost) == 2 && lost[0].ports[0].Rail != lost[1].ports[0].Rail {
		a, b := lost[0].ports[0], lost[1].ports[0]
		a.swappedWith, b.swappedWith = b, a
	}
}
