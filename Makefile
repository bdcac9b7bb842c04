# docs/testing.md explains these targets and their variables.

GOLANGCI_LINT_VERSION := 2.12.2
GOLANGCI_LINT ?= $(or $(shell command -v golangci-lint),go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION))

MODULES := . bench
BENCH ?= .

# The race detector needs cgo. The Nacos SDK races with itself when it connects,
# so it alone is compiled without the detector.
RACE ?= $(if $(filter 1,$(shell go env CGO_ENABLED)),-race '-gcflags=github.com/nacos-group/nacos-sdk-go/v2/...=-race=false')

.PHONY: test lint bench

test:
	@export SLUICE_TEST_REPORT=$$(mktemp); status=0; \
	for module in $(MODULES); do \
		go -C $$module test $(RACE) -count=1 -timeout=30m ./... || status=1; \
	done; \
	printf '\nReal servers:\n'; sort -u "$$SLUICE_TEST_REPORT"; rm "$$SLUICE_TEST_REPORT"; \
	$(if $(RACE),,echo 'NOT RUN under the race detector, which needs a C compiler';) \
	exit $$status

lint:
	@for module in $(MODULES); do \
		echo "lint $$module"; \
		(cd $$module && go vet ./... && $(GOLANGCI_LINT) run ./...) || exit 1; \
	done

bench:
	go -C bench test -run='^$$' -bench='$(BENCH)' -benchmem -timeout=2h ./...
