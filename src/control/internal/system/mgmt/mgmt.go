// Package mgmt is the name under which the network test's coordinator knows a member.
package mgmt

import "github.com/railyard-hpc/railyard/src/control/internal/system/member"

// Service is member.Member.
type Service = member.Member
