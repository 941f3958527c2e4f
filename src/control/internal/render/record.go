package render

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// StateFolder shows what a server's state folder holds.
type StateFolder struct{ state.FolderStatus }

// MarshalJSON gives null for a record or a membership that is not there.
func (f StateFolder) MarshalJSON() ([]byte, error) {
	type record struct {
		Format    int          `json:"format"`
		System    string       `json:"system"`
		SystemID  string       `json:"system_id"`
		Replica   string       `json:"replica"`
		Replicas  []string     `json:"replicas"`
		Term      uint64       `json:"term"`
		LastIndex uint64       `json:"last_index"`
		Members   []memberJSON `json:"members"`
	}
	document := struct {
		Dir        string            `json:"state_folder"`
		Running    bool              `json:"server_running"`
		SystemID   string            `json:"system_id"`
		Membership *state.Membership `json:"membership"`
		Record     *record           `json:"record"`
	}{Dir: f.Dir, Running: f.InUse, SystemID: f.SystemID()}
	if f.Membership.SystemID != "" {
		document.Membership = &f.Membership
	}
	if r := f.Record; r != nil {
		document.Record = &record{
			Format: r.Format, System: r.System, SystemID: r.SystemID, Replica: r.Address(),
			Replicas: state.Voters(r.Replicas), Term: r.Term, LastIndex: r.LastIndex, Members: membersJSON(r.Members),
		}
	}
	return marshalPlain(document)
}

// Text ends with the ranks, as `dmg system query -v` shows them.
func (f StateFolder) Text(p *Page) {
	running := "stopped"
	if f.InUse {
		running = "running"
	}
	p.Line("State folder: %s (its server is %s)", f.Dir, running)
	p.Line("System id:    %s", cmp.Or(f.SystemID(), "none"))
	if m := f.Membership; m.ServerID != "" {
		p.Line("Joined as:    %s, with the ranks %s", m.Address, cmp.Or(m.Ranks().String(), "none"))
	}
	r := f.Record
	if r == nil {
		if replicas := state.Voters(f.Membership.Replicas); replicas != nil {
			p.Line("Replicas:     %s", strings.Join(replicas, ", "))
		}
		if f.Held {
			p.Line("Record:       missing, although this server has been a replica")
		} else {
			p.Line("Record:       none")
		}
		return
	}
	p.Line("Replicas:     %s", strings.Join(state.Voters(r.Replicas), ", "))
	p.Line("Record:       of the system %s, format %d, term %d, last entry %d", r.System, r.Format, r.Term, r.LastIndex)
	if len(r.Members) > 0 {
		p.Blank()
		memberTable(p, r.Members)
	}
}

// Recovery shows a record after `ms recover`.
type Recovery struct {
	Folder StateFolder `json:"status"`
	Backup string      `json:"backup"`
}

// Text says what to do next.
func (r Recovery) Text(p *Page) {
	r.Folder.Text(p)
	p.Blank()
	p.Line("This replica is now the only one. The record as it was is in %s.", r.Backup)
	p.Line("Start the server, then add others with `dmg system replicas add`.")
}

// Reset shows what `ms reset` did.
type Reset struct {
	Dir     string `json:"state_folder"`
	MovedTo string `json:"moved_to"` // empty if there was nothing to move
}

// Text is one line.
func (r Reset) Text(p *Page) {
	if r.MovedTo == "" {
		p.Line("%s holds no record and no membership; nothing was moved.", r.Dir)
		return
	}
	p.Line("Moved this server's record and membership to %s. It now belongs to no system.", r.MovedTo)
}

// Adoption shows the servers that `dmg system adopt` has let in.
type Adoption struct{ state.Adoption }

// MarshalJSON never gives null for a list.
func (a Adoption) MarshalJSON() ([]byte, error) {
	return marshalPlain(struct {
		Joined  []state.Outsider `json:"joined"`
		Waiting []state.Outsider `json:"waiting"`
		Absent  string           `json:"absent_hosts,omitempty"`
	}{append([]state.Outsider{}, a.Joined...), append([]state.Outsider{}, a.Waiting...), a.Absent})
}

// Text repeats the old exclusions, which do not count in this system.
func (a Adoption) Text(p *Page) {
	if len(a.Joined) == 0 {
		p.Line("No server was adopted")
		return
	}
	p.Line("These servers have joined this system, with new ranks and without their old exclusions:")
	outsiderTable(p, a.Joined)
}

func outsiderTable(p *Page, outsiders []state.Outsider) {
	var rows [][]string
	for _, o := range outsiders {
		rows = append(rows, []string{
			o.Hostname, o.Server, fmt.Sprintf("%.8s", o.SystemID), cmp.Or(o.Ranks, "none"), cmp.Or(o.Excluded, "none"),
		})
	}
	p.Table([]string{"Host", "Control Address", "Old System", "Old Ranks", "Excluded There"}, rows)
}
