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
