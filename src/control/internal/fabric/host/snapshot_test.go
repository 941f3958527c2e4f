package host_test

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/synthetic"
)

func encode(t testing.TB, facts *host.Facts) []byte {
	t.Helper()
	data, err := json.Marshal(facts.Snapshot())
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func roundTrip(t *testing.T, facts *host.Facts) {
	t.Helper()
	written := encode(t, facts)
	read, err := host.ReadSnapshot(bytes.NewReader(written))
	if err != nil {
		t.Fatal(err)
	}
	if again := encode(t, read); !bytes.Equal(written, again) {
		t.Fatalf("wrote %s\nread  %s", written, again)
	}
}

// The fixture uses every field of format 1 and never changes. Whatever it holds, later releases must keep.
func TestFormat1OpensWhole(t *testing.T) {
	stored, err := os.ReadFile("testdata/format1.json")
	if err != nil {
		t.Fatal(err)
	}
	facts, err := host.ReadSnapshot(bytes.NewReader(stored))
	if err != nil {
		t.Fatal(err)
	}
	var want bytes.Buffer
	if err := json.Compact(&want, stored); err != nil {
		t.Fatal(err)
	}
	if got := encode(t, facts); string(got) != want.String() {
		t.Errorf("read   %s\nstored %s", got, &want)
	}
}

func TestSnapshotsAsPeopleSaveThem(t *testing.T) {
	clean := string(encode(t, synthetic.TwoRails().WithLibraries("1.13.1", "1.17")))
	utf16 := "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00"
	wrapped := `{"response": ` + clean + `, "error": null, "status": 0}`
	for _, text := range []string{"\ufeff" + clean + "\r\n", utf16, wrapped} {
		if facts, err := host.ReadSnapshot(strings.NewReader(text)); err != nil || string(encode(t, facts)) != clean {
			t.Errorf("%.30q gives %v", text, err)
		}
	}
	for text, want := range map[string]string{
		"":                   "not a whole snapshot",
		clean[:len(clean)/2]: "not a whole snapshot",
		`{"a": 1}`:           "not a snapshot",
		`{"railyard_snapshot": 2, "interfaces": "of another shape"}`:                       "newer Railyard",
		strings.Repeat(" ", 16<<20) + clean:                                                "16 MiB",
		`{"railyard_snapshot": 1, "interfaces": [` + strings.Repeat("{},", 1<<20) + `{}]}`: "limit",
	} {
		if _, err := host.ReadSnapshot(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q gives %v, want %q", text, err, want)
		}
	}
}

func FuzzSnapshot(f *testing.F) {
	f.Add(encode(f, synthetic.TwoRoCERails().WithLibraries("1.22.0", "2.6")))
	f.Add([]byte(`{"railyard_snapshot":1,"interfaces":[{"name":"a","rdma_port":{"device":"d"}}],` +
		`"rdma_ports":[{"id":{"device":"d"},"gids":[{}]},{}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		facts, err := host.ReadSnapshot(bytes.NewReader(data))
		if err != nil {
			return
		}
		roundTrip(t, facts)
		seen := provider.NewHost(facts, nil)
		seen.Omissions(provider.All(), provider.Options{})
		for _, fabric := range seen.Scan(provider.All(), provider.Options{}) {
			if len(fabric.Devices) == 0 {
				t.Fatalf("%s on %q has no device", fabric.Provider.Name, fabric.Link.Name)
			}
		}
	})
}
