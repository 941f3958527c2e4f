package member

import (
	"strings"
	"testing"
)

func FuzzSystemName(f *testing.F) {
	for _, seed := range []string{"daos_server", "daos_server-2.9.100", "daos_server2", "daos_server-b"} {
		f.Add(seed)
	}
	service := adminService{Member: &Member{cfg: Config{System: "daos_server"}}}
	f.Fuzz(func(t *testing.T, name string) {
		ours := name == "" || name == "daos_server"
		versioned := strings.HasPrefix(name, "daos_server-") && strings.Count(name, ".") >= 2
		if err := service.checkSystem(name); err == nil && !ours && !versioned || err != nil && ours {
			t.Errorf("%q gives %v", name, err)
		}
	})
}
