package nettest

import (
	"math"
	"strings"
	"testing"
)

func TestParseBandwidth(t *testing.T) {
	for text, want := range map[string]float64{
		"10GB/s": 10000, "80Gb/s": 10000, "80 Gbit/s": 10000, "80gbps": 10000, "1.5GB": 1500, "500MB/s": 500,
		"1MiB/s": 1.048576,
		// These are refused.
		"": 0, "10": 0, "10G": 0, "0GB/s": 0, "-1GB/s": 0, "NaNGB/s": 0, "1e400GB/s": 0, "10XB/s": 0,
	} {
		if got, err := ParseBandwidth(text); math.Abs(got-want) > 1e-9 || (err != nil) != (want == 0) {
			t.Errorf("%q gives %v and %v, want %v", text, got, err, want)
		}
	}
}

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int{"4096": 4096, "64K": 64 << 10, "1MiB": 1 << 20, "1G": 0, "-1": 0, "": 0} {
		if got, err := ParseSize(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q gives %v and %v, want %v", text, got, err, want)
		}
	}
}

func TestParsePortRange(t *testing.T) {
	for text, want := range map[string]PortRange{
		"20000-20100": {20000, 20100}, "1 - 4": {1, 4}, "1-3": {}, "0-9": {}, "9-1": {}, "20000": {}, "1-65536": {},
	} {
		if got, err := ParsePortRange(text); got != want || (err != nil) != (want == PortRange{}) {
			t.Errorf("%q gives %v and %v, want %v", text, got, err, want)
		}
	}
}

const baseline = `{"response": {"size": 1048576, "ports": [{"host": "a", "send_mb_s": 9}]}}`

func TestReadBaseline(t *testing.T) {
	for name, c := range map[string]struct{ file, wantError string }{
		"plain":           {baseline, ""},
		"with a BOM":      {"\ufeff" + baseline + "\r\n", ""},
		"another size":    {strings.Replace(baseline, "1048576", "4096", 1), "add --size 4096"},
		"another command": {`{"response": {"members": []}}`, "no figures"},
		"sorted keys": {
			`{"error": null, "response": {"pairs": [{}], "ports": [{"send_mb_s": 9}], "size": 1048576}}`, "",
		},
		"with many pairs": {
			strings.Replace(baseline, "]}}", `], "pairs": "`+strings.Repeat("x", maxBaselineBytes)+`"}}`, 1), "",
		},
		"cut short":      {strings.TrimSuffix(baseline, "]}}"), "must be the output"},
		"too many ports": {strings.Replace(baseline, "[", "["+strings.Repeat("{},", maxBaselinePorts), 1), "limit"},
		"text":           {"PASSED", "must be the output"},
	} {
		t.Run(name, func(t *testing.T) {
			ports, err := ReadBaseline(strings.NewReader(c.file), 1<<20)
			if err != nil && (c.wantError == "" || !strings.Contains(err.Error(), c.wantError)) {
				t.Fatal(err)
			}
			if err == nil && (c.wantError != "" || ports[0].SendMBs != 9) {
				t.Fatalf("got %+v", ports)
			}
		})
	}
}

func FuzzFlags(f *testing.F) {
	for _, seed := range []string{"1MiB", "80Gb/s", "1-9"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if size, err := ParseSize(text); err == nil && size < 0 {
			t.Errorf("the size is %d", size)
		}
		if mbs, err := ParseBandwidth(text); err == nil && !(mbs > 0 && mbs <= math.MaxFloat64) {
			t.Errorf("the bandwidth is %v", mbs)
		}
		if r, err := ParsePortRange(text); err == nil && (r.First == 0 || r.Last <= r.First) {
			t.Errorf("the range is %v", r)
		}
	})
}

func FuzzBaseline(f *testing.F) {
	for _, seed := range []string{baseline, "\ufeff" + baseline, "\xff\xfe{\x00}\x00", `{"response": null}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if ports, err := ReadBaseline(strings.NewReader(text), 1<<20); err == nil && len(ports) == 0 {
			t.Error("the baseline is empty")
		}
	})
}
