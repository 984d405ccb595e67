# Releasing. docs/tasks/build-a-release.md describes the variables.
VERSION ?= $(shell git describe --tags --dirty --match 'v[0-9]*' 2>/dev/null || echo v0.0.0-g$$(git describe --always --dirty --exclude '*' 2>/dev/null))
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
DIST ?= dist

.PHONY: dist chart

dist:
	go run ./hack/dist -version '$(VERSION)' -platforms '$(PLATFORMS)' -out '$(DIST)' -image '$(IMAGE)' -url '$(URL)'

# A chart can only read its own folder, so it has copies.
generate: chart
chart:
	$(TOOL) controller-gen crd paths=./api/... output:crd:dir=deploy/chart/files
	cp internal/install/roles.yaml internal/install/own-nodes.yaml internal/install/protection.yaml internal/install/authors.yaml internal/install/stamps.yaml deploy/chart/files/
