// Package e2e tests the built programs as a user runs them, one file a topic.
package e2e

import (
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
