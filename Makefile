# docs/maintainers/development.md describes these targets.

BIN ?= bin
TOOLS := hack/tools.sh
REGO := policies test/policies $(shell find deploy examples hack -name '*.rego')

# The flags are set through GOFLAGS so that they also reach the programs that
# tests build. Linting uses them too, so dependencies compile only once.
# Without debug data, and without inlining in the huge Kubernetes packages, that takes half the time.
# RACE=1 adds the race detector, which needs a C compiler.
QUICK := -gcflags=all=-dwarf=false '-gcflags=k8s.io/...=-dwarf=false -l' -ldflags=-w
TEST_ENV := GOFLAGS="$(GOFLAGS) $(QUICK) $(if $(filter-out 0,$(RACE)),-race)" GORACE="atexit_sleep_ms=0 $(GORACE)"

.PHONY: build dist image manifests demo cluster test test-go test-policies test-e2e test-chaos chaos bench bench-engine bench-export test-browser lint lint-chart lint-go lint-rego clean
.NOTPARALLEL:

build:
	go build -o "$(BIN)/policy-scheduler" ./cmd/policy-scheduler

dist:
	hack/dist.sh

image:
	hack/image.sh

manifests:
	@$(TOOLS) install helm
	$(TOOLS) run hack/manifests.sh

demo: build
	@$(TOOLS) install etcd kube-apiserver
	go build -o "$(BIN)/demo" ./hack/demo
	@exec "$(BIN)/demo" -scheduler "$(BIN)/policy-scheduler" $(if $(filter-out 0,$(KEEP)),-keep)

cluster: build
	@$(TOOLS) install etcd kube-apiserver kubectl
	go build -o "$(BIN)/cluster" ./hack/cluster
	@exec "$(BIN)/cluster" -bin "$(BIN)"

test: test-policies test-go test-e2e test-chaos test-browser

test-policies:
	@$(TOOLS) install opa
	$(TOOLS) run hack/test-policies.sh

test-go:
	$(TEST_ENV) hack/go-test.sh $$(go list ./... | grep -v -e /test/e2e -e /test/chaos -e /test/browser)

# The test cache cannot see the scheduler's source, hence -count=1.
test-e2e:
	$(TEST_ENV) hack/go-test.sh -count=1 ./test/e2e $(E2E_FLAGS)

test-chaos:
	$(TEST_ENV) hack/go-test.sh -count=1 ./test/chaos $(CHAOS_FLAGS)

chaos:
	hack/go-test.sh -count=1 -timeout=60m -v ./test/chaos -full $(CHAOS_FLAGS)

bench: build
	@$(TOOLS) install etcd kube-apiserver kube-scheduler prometheus
	go build -o "$(BIN)/bench" ./hack/bench
	$(if $(BENCH_FLAGS),,go test -vet=off -run='^$$' -bench=RuleCost -benchtime=500x ./test/enginebench)
	$(if $(BENCH_FLAGS),,go test -vet=off -run='^$$' -bench=. -benchtime=1x ./internal/autoscale ./evaluator/internal/supply)
	$(if $(BENCH_FLAGS),,go test -vet=off -run='^$$' -bench=Moves -benchtime=1x ./test/enginebench)
	@exec "$(BIN)/bench" -scheduler "$(BIN)/policy-scheduler" $(BENCH_FLAGS)

bench-export: build
	go run ./hack/export $(BENCH_FLAGS) "$(BIN)/policy-scheduler"

bench-engine:
	go test -vet=off -timeout=60m -run='^$$' -bench=. ./test/enginebench $(BENCH_FLAGS)

test-browser:
	@if $(TOOLS) install chromium; then \
		$(TEST_ENV) go test -vet=off ./test/browser; \
	else \
		echo "SKIPPED, because it needs Chromium: test/browser"; [ -z "$$CI" ]; \
	fi

lint: lint-rego lint-chart lint-go

lint-chart:
	@$(TOOLS) install helm
	$(TOOLS) run helm lint --strict deploy/chart

lint-go:
	@$(TOOLS) install golangci-lint
	$(TEST_ENV) go vet ./...
	$(TEST_ENV) $(TOOLS) run golangci-lint run ./...

lint-rego:
	@$(TOOLS) install opa regal
	$(TOOLS) run opa check --strict $(REGO)
	$(TOOLS) run opa fmt --fail --list $(REGO)
	$(TOOLS) run regal lint $(REGO)

clean:
	rm -rf bin dist .tools
