package config

import (
	"strings"
	"testing"
)

func TestAValueIsNotLostAsATagOrAnAnchor(t *testing.T) {
	for value, refused := range map[string]bool{
		"!s3cret": true, "!!s3cret": true, "!s3cret more": true, "&s3cret": true,
		"'!s3cret'": false, "!!str 1234": false, "s3cret!": false, "&key s3cret": false,
	} {
		_, findings := parse("name: a\nfabric_auth_key: " + value + "\n")
		err := findings.Err()
		if refused != (err != nil) || refused && (findings[0].Position.Line != 2 || strings.Contains(err.Error(), "s3cret")) {
			t.Errorf("%s gives %v", value, err)
		}
	}
}
