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
        # The layout of CONTRIBUTING.md, from the bottom up. Each rule allows the rows beneath its own.
        base:
          list-mode: lax
          files: ["**/api/v1/**", "**/internal/{text,retry,version}/**", "!$test"]
          deny: &layout
          - {pkg: github.com/nodeshed/nodeshed/internal, desc: "see the layout in CONTRIBUTING.md"}
        fleet:
          list-mode: lax
          files: ["**/internal/fleet/**", "!$test"]
          allow: [
            &text github.com/nodeshed/nodeshed/internal/text,
            &retry github.com/nodeshed/nodeshed/internal/retry,
            &version github.com/nodeshed/nodeshed/internal/version]
          deny: *layout
        workload:
          list-mode: lax
          files: ["**/internal/workload/**", "!$test"]
          allow: [*text, *retry, *version,
            &fleet github.com/nodeshed/nodeshed/internal/fleet]
          deny: *layout
        window-check:
          list-mode: lax
          files: ["**/internal/{window,check}/**", "!$test"]
          allow: [*text]
          deny: *layout
        verdict-policy:
          list-mode: lax
          files: ["**/internal/{verdict,policy}/**", "!$test"]
          allow: [*text, *retry, *version, *fleet,
            &workload github.com/nodeshed/nodeshed/internal/workload]
          deny: *layout
        audit:
          list-mode: lax
          files: ["**/internal/audit/**", "!$test"]
          allow: [*text, *fleet, github.com/nodeshed/nodeshed/internal/policy]
          deny: *layout
        notify:
          list-mode: lax
          files: ["**/internal/notify/**", "!$test"]
          allow: [*text, *retry, &audit github.com/nodeshed/nodeshed/internal/audit]
          deny: *layout
        placement:
          list-mode: lax
          files: ["**/internal/placement/**", "!$test"]
          allow: [*text, *retry, *version, *fleet, *workload,
            &verdict github.com/nodeshed/nodeshed/internal/verdict]
          deny: *layout
        plan-drain:
          list-mode: lax
          files: ["**/internal/{plan,drain}/**", "!$test"]
          allow: [*text, *retry, *version, *fleet, *workload, *verdict,
            github.com/nodeshed/nodeshed/internal/placement,
            &window github.com/nodeshed/nodeshed/internal/window,
            &check github.com/nodeshed/nodeshed/internal/check,
            &policy github.com/nodeshed/nodeshed/internal/policy]
          deny: *layout
        platforms:
          list-mode: lax
          files: ["**/internal/platform/**", "!**/internal/platform/{rancher,karpenter}/**", "!$test"]
          allow: [*text, *retry, *version, *fleet, *workload, *verdict, *policy,
            &plan github.com/nodeshed/nodeshed/internal/plan,
            &drain github.com/nodeshed/nodeshed/internal/drain,
            github.com/nodeshed/nodeshed/internal/platform$,
            &crd github.com/nodeshed/nodeshed/internal/platform/crd]
          deny: *layout
        layers-on-cluster-api:
          list-mode: lax
          files: ["**/internal/platform/rancher/**", "!$test"]
          allow: [*text, *retry, *version, *fleet, *workload, *verdict, *policy, *plan, *drain, *crd,
            &clusterapi github.com/nodeshed/nodeshed/internal/platform/clusterapi]
          deny: *layout
        layers-on-plain:
          list-mode: lax
          files: ["**/internal/platform/karpenter/**", "!$test"]
          allow: [*text, *retry, *version, *fleet, *crd,
            github.com/nodeshed/nodeshed/internal/platform$,
            github.com/nodeshed/nodeshed/internal/platform/plain]
          deny: *layout
        management:
          list-mode: lax
          files: ["**/internal/management/**", "!$test"]
          allow: [*text, *audit, *retry, *version, *fleet, *workload, *verdict, *policy, *plan, *drain,
            &platform github.com/nodeshed/nodeshed/internal/platform]
          deny: *layout
        install:
          list-mode: lax
          files: ["**/internal/install/**", "!$test"]
          allow: [*text, *retry, *version, *fleet, *workload, *verdict, *policy, *plan, *drain]
          deny: *layout
        gate-store:
          list-mode: lax
          files: ["**/internal/{gate,store}/**", "!$test"]
          allow: [*text, *retry, *version, *fleet, *workload, *verdict, *window, *check, *policy, *plan]
          deny: *layout
        lifecycle:
          list-mode: lax
          files: ["**/internal/lifecycle/**", "!$test"]
          allow: [*text, *audit, *retry, *version, *fleet, *workload, *verdict, *window, *check, *policy, *plan, *drain,
            &gate github.com/nodeshed/nodeshed/internal/gate]
          deny: *layout
        rotation:
          list-mode: lax
          files: ["**/internal/rotation/**", "!$test"]
          allow: [*text, *audit, *retry, *version, *fleet, *workload, *verdict, *window, *policy, *plan, *drain, *gate]
          deny: *layout
        pure:
          files: ["**/internal/{gate,lifecycle,rotation,drainability}/**"]
          deny:
          - {pkg: context, desc: "it only decides; ask for I/O with an Action"}
          - {pkg: k8s.io/client-go, desc: "it only decides; ask for I/O with an Action"}
          - {pkg: sigs.k8s.io/controller-runtime, desc: "it only decides; ask for I/O with an Action"}
        shard:
          list-mode: lax
          files: ["**/internal/shard/**", "!$test"]
          allow: [*text, *retry, *version, *fleet,
            &store github.com/nodeshed/nodeshed/internal/store]
          deny: *layout
        reconcilers:
          list-mode: lax
          files: ["**/internal/controller/**", "!$test"]
          allow: [*text, *audit, *retry, *version, *fleet, *workload, *verdict, *window, *check, *policy, *plan, *drain,
            *store, github.com/nodeshed/nodeshed/internal/lifecycle, github.com/nodeshed/nodeshed/internal/rotation,
            &shard github.com/nodeshed/nodeshed/internal/shard,
            &management github.com/nodeshed/nodeshed/internal/management,
            &install github.com/nodeshed/nodeshed/internal/install]
          deny: *layout
        autoscaler-metrics:
          list-mode: lax
          files: ["**/internal/{autoscaler,metrics}/**", "!$test"]
          allow: [*text, *audit, *retry, *version, *fleet, *workload, *verdict, *window, *check, *policy, *plan, *drain, *management, *install, *store, *shard,
            &wire github.com/nodeshed/nodeshed/internal/autoscaler/wire]
          deny: *layout
        operator:
          list-mode: lax
          files: ["**/internal/operator/**", "!$test"]
          allow: [*text, *audit, github.com/nodeshed/nodeshed/internal/notify, github.com/nodeshed/nodeshed/internal/controller/change,
            *retry, *version, *fleet, *workload, *verdict, *window, *check, *policy, *plan, *drain, *management, *install, *store, *shard, *crd,
            &removal github.com/nodeshed/nodeshed/internal/controller/removal,
            github.com/nodeshed/nodeshed/internal/controller/rotation,
            github.com/nodeshed/nodeshed/internal/controller/maintenance,
            &poolpolicy github.com/nodeshed/nodeshed/internal/controller/poolpolicy,
            &autoscaler github.com/nodeshed/nodeshed/internal/autoscaler,
            &metrics github.com/nodeshed/nodeshed/internal/metrics]
          deny: *layout
        standalone:
          list-mode: lax
          files: ["**/internal/standalone/**", "!$test"]
          allow: [*text, *retry, *fleet, *workload, *drain, *store, *shard, *removal]
          deny: *layout
        drainability:
          list-mode: lax
          files: ["**/internal/drainability/**", "!$test"]
          allow: [*text, *fleet, *workload, *plan]
          deny: *layout
        input:
          list-mode: lax
          files: ["**/internal/input/**", "!$test"]
          allow: [*text, *retry, *version]
          deny: *layout
        request:
          list-mode: lax
          files: ["**/internal/request/**", "!$test"]
          allow: [*text, *audit, *retry, *version, *fleet, *workload, *verdict, *window, *check, *policy, *plan, *drain, *management, *install,
            github.com/nodeshed/nodeshed/internal/standalone,
            &drainability github.com/nodeshed/nodeshed/internal/drainability,
            &input github.com/nodeshed/nodeshed/internal/input]
          deny: *layout
        doctor:
          list-mode: lax
          files: ["**/internal/doctor/**", "!$test"]
          allow: [*text, *retry, *version, *fleet, *workload, *verdict, *window, *check, *policy, *plan, *drain, *management, *install, *input,
            &request github.com/nodeshed/nodeshed/internal/request]
          deny: *layout
        render:
          list-mode: lax
          files: ["**/internal/render/**", "!$test"]
          allow: [*text, *audit, *retry, *version, *fleet, *workload, *verdict, *window, *check, *policy, *plan, *drain, *management, *install, *drainability, *input, *request,
            &doctor github.com/nodeshed/nodeshed/internal/doctor]
          deny: *layout
        web-uninstall:
          list-mode: lax
          files: ["**/internal/{web,uninstall}/**", "!$test"]
          allow: [*text, *audit, *retry, *version, *fleet, *workload, *verdict, *window, *check, *policy, *plan, *drain, *management, *install, *drainability, *input, *request, *doctor,
            &render github.com/nodeshed/nodeshed/internal/render]
          deny: *layout
        cli:
          list-mode: lax
          files: ["**/internal/cli/**", "!$test"]
          allow: [*text, *audit, *retry, *version, *fleet, *workload, *verdict, *window, *check, *policy, *plan, *drain, *management, *install, *drainability, *input, *request, *doctor, *render, *removal, *poolpolicy, *autoscaler, *metrics,
            &web github.com/nodeshed/nodeshed/internal/web,
            &uninstall github.com/nodeshed/nodeshed/internal/uninstall,
            &operator github.com/nodeshed/nodeshed/internal/operator]
          deny: *layout
  exclusions:
    presets: [std-error-handling]
    rules:
    # The sandbox serves Cluster API's deprecated versions on purpose.
    - {path: "internal/(capi/component|rancher/(deployment|conditions))\\.go", linters: [staticcheck], text: SA1019}
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
