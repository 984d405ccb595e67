version: "2"
run:
  timeout: 30m
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocritic, misspell, nolintlint, revive, unconvert, unparam, usestdlibvars]
  settings:
    depguard:
      rules:
        sandbox-referees:
          files: ["**/sandbox/**"]
          deny:
          - {pkg: github.com/nodeshed/nodeshed/internal, desc: the sandbox judges the product and shares no code with it}
          - {pkg: github.com/nodeshed/nodeshed/api, desc: the sandbox judges the product and shares no code with it}
        no-fakes:
          deny:
          - {pkg: k8s.io/client-go/kubernetes/fake, desc: test against the sandbox}
          - {pkg: sigs.k8s.io/controller-runtime/pkg/client/fake, desc: test against the sandbox}
  exclusions:
    presets: [std-error-handling]
    rules:
    # The sandbox serves Cluster API's deprecated versions on purpose.
    - {path: internal/capi/component\.go, linters: [staticcheck], text: SA1019}
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
