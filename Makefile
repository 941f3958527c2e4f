BUF := go tool -modfile=$(CURDIR)/utils/tools/buf/go.mod buf
export CGO_ENABLED = 0

.PHONY: build test lint generate

build:
	go build -trimpath -o bin/ ./src/control/cmd/...

test:
	go test -timeout 18m ./...

lint:
	go vet ./...
	golangci-lint run

generate:
	cd src/proto && $(BUF) generate

KERNEL := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/railyard/kernel
GUEST ?= 1

.PHONY: testbed testbed-kernel

# A shell in a guest with Soft-RoCE. `make testbed GUEST=2` boots its cabled peer.
testbed: build testbed-kernel
	PATH="$(CURDIR)/bin:$$PATH" utils/testbed/guest "$(KERNEL)" dist/testbed $(GUEST)

testbed-kernel:
	test -e "$(KERNEL)/vmlinuz" || utils/testbed/fetch-kernel "$(KERNEL)"
