# "make help" lists the targets.
GOFLAGS_TEST ?=
FUZZTIME ?= 10m
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)

# Go compiles a package again for each new set of flags, so these are also those of internal/testkit/rig/gobuild.go,
# which says what they save.
BUILD_FLAGS = -trimpath -gcflags=all=-dwarf=false
GO_BUILD = CGO_ENABLED=0 GOGC=400 go build $(BUILD_FLAGS)
GO_BUILD_TOOL = $(GO_BUILD) -buildvcs=false -ldflags '-s -w' -o '$(CURDIR)/bin/tools/'
LINKED_VERSION = -X github.com/fixarch/fixarch/cmd/fixarch/internal/cli.linkedVersion=$(VERSION)

.PHONY: help build publish demo test test-quick lint ci tools test-programs fuzz bench generate dist image release

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile

build: ## build bin/fixarch
	@echo 'Building bin/fixarch. The first time, its libraries take a few minutes to compile.'
	@$(GO_BUILD) -ldflags '-w $(LINKED_VERSION)' -o bin/fixarch ./cmd/fixarch

publish: build ## publish images.yaml, with a new key if there is none
	test -e cosign.key || bin/fixarch keygen
	bin/fixarch publish --config images.yaml

demo: build ## repair faulty images in a throwaway registry; needs only Go
	@$(GO_BUILD_TOOL) ./test/demo
	@bin/tools/demo bin/fixarch

test: ## run every test; those that lack a tool skip, and are counted at the end
	go run ./test/summary -timeout 70m $(GOFLAGS_TEST) ./...

test-quick: ## run the tests that need no program but Go
	go run ./test/summary $(GOFLAGS_TEST) -skip '^TestReal' $$(go list ./... | grep -v -e /test/e2e -e /realroots)

lint: ## golangci-lint and go vet, on tests too
	cd test/tools/lint && $(GO_BUILD_TOOL) tool
	CGO_ENABLED=0 GOFLAGS="$$(go env GOFLAGS) $(BUILD_FLAGS)" bin/tools/golangci-lint run
	CGO_ENABLED=0 go vet $(BUILD_FLAGS) ./...

ci: ## install everything, lint, and test with nothing skipped; needs root
	.ci/run

tools: ## install what the end-to-end tests and the benchmark use; needs root
	test/install-tools.sh

test-programs: ## build the Go programs that the tests would otherwise build as they need them
	cd test/tools && $(GO_BUILD_TOOL) ./registry tool
	cd test/tools/regsync && $(GO_BUILD_TOOL) tool
	cd test/tools/apidiff && $(GO_BUILD_TOOL) tool
	cd test/tools/conformance && $(GO_BUILD_TOOL) tool
	cd test/tools/etcd && $(GO_BUILD_TOOL) tool

fuzz: ## fuzz the readers of what images hold and of manifests, for FUZZTIME
	go test -run '^$$' -fuzz FuzzReadExecutable -fuzztime $(FUZZTIME) ./platforms
	go test -run '^$$' -fuzz FuzzRead -fuzztime $(FUZZTIME) ./pipeline/internal/scan
	go test -run '^$$' -fuzz FuzzReader -fuzztime $(FUZZTIME) ./internal/compression/gunzip
	go test -run '^$$' -fuzz FuzzCollector -fuzzminimizetime 1s -fuzztime $(FUZZTIME) ./pipeline/internal/scan/dynamic
	go test -run '^$$' -fuzz FuzzParseCache -fuzztime $(FUZZTIME) ./pipeline/internal/diagnose/ldso
	go test -run '^$$' -fuzz FuzzFollow -fuzztime $(FUZZTIME) ./pipeline/internal/diagnose/shell
	go test -run '^$$' -fuzz FuzzJSON -fuzztime $(FUZZTIME) ./internal/document
	go test -run '^$$' -fuzz FuzzBlocks -fuzztime $(FUZZTIME) ./internal/document
	go test -run '^$$' -fuzz FuzzGather -fuzztime $(FUZZTIME) ./pipeline/internal/diagnose

bench: build ## compare with regsync, crane and skopeo; needs "make tools"
	go run ./test/bench $(BENCHFLAGS) bin/fixarch

generate: ## rewrite the command reference and the JSON Schema
	go test ./cmd/fixarch/internal/cli -run TestGeneratedFiles -update

dist: build ## pack this machine's binary, the licence and the manual under dist/
	mkdir -p dist
	tar -czf dist/fixarch_$$(go env GOOS)_$$(go env GOARCH).tar.gz LICENSE README.md docs -C bin fixarch

image: ## build fixarch's own image for amd64 and arm64 with buildx, and audit it
	mkdir -p bin
	docker buildx build --platform linux/amd64,linux/arm64 --build-arg VERSION=$(VERSION) --output type=oci,dest=bin/fixarch-image.tar .
	go run ./cmd/fixarch audit --platform linux/amd64 --platform linux/arm64 bin/fixarch-image.tar

release: ## publish the current tag's binaries with GoReleaser
	goreleaser release --clean
