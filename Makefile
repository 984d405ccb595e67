# One set of compiler settings for everything: another would mean another cold build.
export CGO_ENABLED := 0

KUBE_VERSION := k8s.io/component-base/version
SANDBOX_LDFLAGS := -s -w -X $(KUBE_VERSION).gitVersion=v1.36.3 -X $(KUBE_VERSION).gitMajor=1 -X $(KUBE_VERSION).gitMinor=36
UPSTREAM := sandbox/internal/capi/upstream
MCM_UPSTREAM := sandbox/internal/gardener/upstream
TOOL := go tool -modfile=$(CURDIR)/tools/go.mod
GENERATOR := go tool -modfile=$(CURDIR)/tools/generators.mod

.PHONY: build sandbox demo test test-full unit forecast outages soak soak-model race fuzz bench generate lint clean

build:
	go build -o bin/nodeshed ./cmd/nodeshed

sandbox: $(UPSTREAM)/manifests.yaml $(MCM_UPSTREAM)/machine.sapcloud.io_machines.yaml
	@test -x bin/nodeshed-sandbox || echo "The first build compiles Kubernetes itself: about 10 minutes on two cores. Later ones take seconds."
	go -C sandbox build -ldflags '$(SANDBOX_LDFLAGS)' -o ../bin/nodeshed-sandbox ./cmd/nodeshed-sandbox

$(UPSTREAM)/manifests.yaml: sandbox/go.mod
	go -C sandbox mod download sigs.k8s.io/cluster-api
	cd "$$(go -C sandbox list -m -f '{{.Dir}}' sigs.k8s.io/cluster-api)" && to="$(CURDIR)/$(UPSTREAM)" && \
		install -m 644 controlplane/kubeadm/config/webhook/manifests.yaml "$$to/control-plane-webhooks.yaml" && \
		install -m 644 bootstrap/kubeadm/config/webhook/manifests.yaml "$$to/bootstrap-webhooks.yaml" && \
		install -m 644 */kubeadm/config/crd/bases/*.yaml core/config/crd/bases/cluster.x-k8s.io_*.yaml core/config/crd/bases/runtime.*.yaml \
			core/config/webhook/manifests.yaml "$$to"

$(MCM_UPSTREAM)/machine.sapcloud.io_machines.yaml: sandbox/go.mod
	go -C sandbox mod download github.com/gardener/machine-controller-manager
	install -m 644 "$$(go -C sandbox list -m -f '{{.Dir}}' github.com/gardener/machine-controller-manager)"/kubernetes/crds/*.yaml $(MCM_UPSTREAM)

demo: sandbox build
	@bin/nodeshed-sandbox up sandbox/demo.yaml -- sh hack/demo.sh

# The scenarios mostly wait for controllers, so many more run at once than there are cores.
# Run in their own folder, they can say what they skip.
CORE = $(shell grep -v '^\#' test/e2e/core.txt | paste -sd '|')
test: sandbox build unit
	cd test/e2e && go test -count=1 -timeout=40m -parallel=14 -run '$(CORE)' $(ARGS)
	go test -count=1 -timeout=20m ./test/forecast -drains=2 $(ARGS)

test-full: sandbox build unit
	cd test/e2e && go test -count=1 -timeout=75m -parallel=14 $(ARGS)
	go test -count=1 -timeout=45m ./test/soak $(ARGS)
	go test -count=1 -timeout=45m ./test/forecast $(ARGS)

unit:
	go test ./api/... ./internal/... ./hack/... ./test/referee ./test/mutant ./test/model
	go -C sandbox test ./internal/fleetfile ./internal/cloud ./internal/rancher ./internal/standin/...

# A seed of 0 takes one from the clock.
SEED := 0
MODEL_REMOVALS := 100000
soak-model:
	cd test/model && go test -count=1 -timeout=6h -v -full -mutants -seed=$(SEED) -removals=$(MODEL_REMOVALS) $(ARGS)

# Each part gets a sandbox of its own. Naming some parts leaves the model out.
PARTS := CrashSweep Upgrade Barriers Campaign
REMOVALS := 2000
# So does each platform's sweep. Together they run over a hundred clusters, which starves the controllers on two cores.
SWEPT := $(if $(findstring -platform,$(ARGS)),'',ClusterAPI Rancher Gardener Karpenter Topology KubeadmControlPlane)
soak: $(if $(filter file,$(origin PARTS)),soak-model) sandbox build
	cd test/soak && for part in $(PARTS); do \
		if [ $$part = CrashSweep ]; then set -- $(SWEPT); else set -- ''; fi; \
		for platform; do \
			go test -count=1 -timeout=6h -v -run "^Test$$part$$" -platform=$$platform -full -seed=$(SEED) -removals=$(REMOVALS) $(ARGS) || exit; \
		done; done

DRAINS := 500
forecast: sandbox build
	cd test/forecast && go test -count=1 -timeout=3h -v -run '^TestThePlanComesTrue$$' -seed=$(SEED) -drains=$(DRAINS) -lanes=4 $(ARGS)

outages: sandbox build
	cd test/e2e && go test -count=1 -timeout=30m -v -run '^TestEveryRequestToAWorkloadClusterMayHangOrFail$$' -blocker-within=15s $(ARGS)

FUZZTIME := 10s
fuzz:
	@git grep -oE '^func Fuzz\w+' -- '*_test.go' | while IFS=': ' read -r file _ target; do \
		go -C "$$(dirname "$$file")" test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) || exit; done

# The race detector needs a C compiler. Each process leaves its reports in a file, since the tests kill many.
RACES := $(CURDIR)/bin/race/reports
race: sandbox
	CGO_ENABLED=1 go test -race ./api/... ./internal/...
	CGO_ENABLED=1 go build -race -o bin/race/nodeshed ./cmd/nodeshed
	rm -rf $(RACES) && mkdir $(RACES)
	cd test/e2e && NODESHED_BINARY=$(CURDIR)/bin/race/nodeshed GORACE='log_path=$(RACES)/race atexit_sleep_ms=0' \
		go test -count=1 -timeout=90m -parallel=10 $(ARGS); status=$$?; ! grep -rh '' $(RACES) && exit $$status

bench: sandbox build
	go test -run='^$$' -bench=. -benchtime=1x -timeout=2h -v ./test/bench $(ARGS)

generate:
	$(TOOL) controller-gen object paths=./api/... paths=./internal/platform/...
	$(TOOL) controller-gen crd paths=./api/... output:crd:dir=internal/install/crds
	$(GENERATOR) templ generate -log-level=warn -path internal/web
	$(GENERATOR) buf generate --template internal/autoscaler/wire/buf.gen.yaml
	$(if $(wildcard internal/reference),go run ./internal/reference)

-include dist.mk

lint:
	$(TOOL) golangci-lint run ./...
	cd sandbox && $(TOOL) golangci-lint run ./...

clean:
	rm -rf bin .sandbox $(UPSTREAM)/*.yaml $(MCM_UPSTREAM)/*.yaml
