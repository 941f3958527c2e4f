package check

import (
	"fmt"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
)

func TestAHostWithTooManyValuesDoesNotPassUncompared(t *testing.T) {
	var variables []Trait
	for i := range maxTraits {
		variables = append(variables, Trait{Code: CodeEnv, Name: fmt.Sprint("UCX_", i), Value: "1"})
	}
	if findings, _ := Judge([]Report{{Hosts: []string{"a"}, Traits: variables}}); len(findings) != 0 {
		t.Errorf("at the limit, got %v", findings)
	}
	variables = append(variables, Trait{Code: CodeMTU, Name: "MTU", Value: "1500"})
	findings, _ := Judge([]Report{{Hosts: []string{"a"}, Traits: variables}})
	if errs := findings.Errors(); len(errs) != 1 || errs[0].Code != config.CodeLimit {
		t.Errorf("past the limit, got %v", findings)
	}
}
