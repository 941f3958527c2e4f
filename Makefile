BUF := go tool -modfile=$(CURDIR)/utils/tools/buf/go.mod buf
VERSION ?= $(shell git describe --tags --dirty 2>/dev/null || git log -1 --format="v0.1.0-$$(git rev-list --count HEAD 2>/dev/null).g%h" 2>/dev/null)
LDFLAGS := -X github.com/railyard-hpc/railyard/src/control/internal/cli.version=$(VERSION)
export CGO_ENABLED = 0
# One set of flags for programs and tests, so that they share the build cache. The tag leaves
# out gRPC's debug pages, which are a fifth of each program.
export GOFLAGS += -tags=grpcnotrace -trimpath -buildvcs=false
export RAPID_SEED ?= 1
export RAPID_NOFAILFILE ?= true

.PHONY: run build test lint generate

run:
	@$(MAKE) -s build
	@utils/demo

# Without debug symbols, as in the packages: dmg --ssh copies daos_server to every host.
build:
	go build -ldflags '-s $(LDFLAGS)' -o bin/ ./src/control/cmd/...

# Most of the parallel tests wait for timeouts, so more run at once than a small machine has cores.
test:
	go test -timeout 25m -parallel 4 ./...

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

ROUNDS ?= 50
SEED ?= 1

.PHONY: soak-system

# Faults in the middle of joins; wiped, rolled back and cloned state; changed replicas and addresses. It needs root.
soak-system:
	RAILYARD_TEST_STRICT=1 go test -count 1 -timeout 0 -v -run 'TestRanksSurviveFaults|TestSystemSurvivesAccidents' ./src/control/e2e -rounds $(ROUNDS) -seed $(SEED)

.PHONY: acceptance

# Every planted fault with every provider and library, 100 interrupts and 40 tests under load. It needs root.
acceptance:
	RAILYARD_TEST_STRICT=1 go test -count 1 -timeout 0 -parallel 4 -v ./src/control/e2e/acceptance -full -seed $(SEED)

ARCHES ?= amd64 arm64
FUZZTIME ?= 30s

.PHONY: package fuzz

package:
	VERSION='$(VERSION)' LDFLAGS='$(LDFLAGS)' ARCHES='$(ARCHES)' utils/packaging/build

# go test fuzzes one target at a time.
fuzz:
	@grep -rEo --include='*_test.go' '^func Fuzz\w+' src | sed -E 's|/[^/]*:func | |' | sort | while read -r package target; do \
		echo "$$package $$target"; go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) ./$$package || exit; \
	done

BENCH ?= .
RUNS ?= 9
SOAK ?= 10m

.PHONY: bench soak-server

# Each figure beside its yardstick, on an otherwise idle machine. It needs root, hyperfine and GNU time.
bench:
	RAILYARD_TEST_STRICT=1 go test -p 1 -timeout 0 -run '^$$' -bench '$(BENCH)' -benchtime $(RUNS)x ./...

# One server under 200 concurrent scans, stalled connections and flapping links. It needs root.
soak-server:
	RAILYARD_TEST_STRICT=1 go test -count 1 -timeout 0 -v -run TestServerUnderLoad ./src/control/e2e/scale -soak $(SOAK)
