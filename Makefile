# docs/testing.md explains these targets and their variables.

SHELL := bash -o pipefail

GOLANGCI_LINT_VERSION := 2.12.2
GOLANGCI_LINT ?= $(or $(shell command -v golangci-lint),go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION))

MODULES := $(patsubst %/go.mod,%,$(wildcard ./go.mod */go.mod */*/go.mod))
# go-zero takes minutes to compile.
SLOW_MODULES := $(if $(CI),,integration/routers)
BENCH ?= .
COUNT ?= 3

# The race detector needs cgo. The Nacos SDK races with itself when it connects,
# so it alone is compiled without the detector. -l keeps it from inlining generic
# code, whose unchecked copy the linker could then use for every package.
# Without intrinsics its atomics stay calls, so the detector sees what they order.
RACE ?= $(if $(filter 1,$(shell go env CGO_ENABLED)),-race '-gcflags=github.com/nacos-group/nacos-sdk-go/v2/...=-race=false -l -d=ssa/intrinsics/off')

# On Linux with a local Docker engine, servers run in containers of their official images.
TAGS ?= $(shell test "$$(uname)" = Linux && test -S /var/run/docker.sock && docker info >/dev/null 2>&1 && echo containers)

GO_TEST = go test $(RACE) -tags="$(TAGS)" -count=1 -timeout=30m -p=2

.PHONY: test lint tidy pin bench bench-java soak

# The integration suites mostly wait, so the other modules are tested beside them.
# Tests of allocation run again without the race detector, under which pools drop items.
# So does the console's test of a large fleet, which the detector makes too slow.
test:
	@export SLUICE_TEST_REPORT=$$(mktemp); status=0; \
	(cd integration && $(GO_TEST) ./stores ./...) & integration=$$!; \
	for module in $(filter-out integration bench $(SLOW_MODULES),$(MODULES)); do \
		(cd $$module && $(GO_TEST) ./...) || status=1; \
	done; \
	go test -count=1 -run 'Allocat|TheDefaultRoom' ./core ./adapter/sluicehttp || status=1; \
	(cd bench && $(GO_TEST) ./ratios) || status=1; \
	wait $$integration || status=1; \
	$(if $(CI),go -C integration test -count=1 -run 200Instances ./page || status=1;) \
	printf '\nReal servers:\n'; sort -u "$$SLUICE_TEST_REPORT"; rm "$$SLUICE_TEST_REPORT"; \
	$(if $(SLOW_MODULES),echo "NOT RUN without CI=true: $(SLOW_MODULES)";) \
	$(if $(RACE),,echo 'NOT RUN under the race detector, which needs a C compiler';) \
	exit $$status

lint:
	@for module in $(MODULES); do \
		echo "lint $$module"; \
		(cd $$module && go mod tidy -diff && go vet -tags containers,soak ./... && $(GOLANGCI_LINT) run ./...) || exit 1; \
	done

tidy:
	@for module in $(MODULES); do go -C $$module mod tidy || exit 1; done

# "go get" ignores a module's replace line, so each adapter must require a real commit of the root.
pin:
	@version=v0.0.0-$$(TZ=UTC git log -1 --abbrev=12 --date=format-local:%Y%m%d%H%M%S --format=%cd-%h); \
	for module in $(filter adapter/%,$(MODULES)); do \
		go -C $$module mod edit -require=$$(go list -m)@$$version || exit 1; \
	done
	@$(MAKE) --no-print-directory tidy

bench:
	go -C bench test -run='^$$' -bench='$(value BENCH)' -benchmem -cpu=1,2 -count=$(COUNT) -timeout=3h ./... | go -C bench run ./ratios

bench-java:
	mvn -B -q -f bench/java verify

soak:
	go -C integration test -tags soak -v -count=1 -timeout=30m ./soak
