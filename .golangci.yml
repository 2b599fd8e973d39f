version: "2"
run:
  timeout: 10m
linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    # Imports run one way. Each of the planner's packages lists those below it.
    depguard:
      rules:
        workload:
          list-mode: lax
          files: ["**/workers/plan/workload/*.go", "!$test"]
          deny: [{pkg: github.com/windlass/windlass/workers, desc: see the map of the planner in docs/architecture.md}]
          allow:
            - github.com/windlass/windlass/workers/plan/words
        pass:
          list-mode: lax
          files: ["**/workers/plan/pass/*.go", "!$test"]
          deny: [{pkg: github.com/windlass/windlass/workers, desc: see the map of the planner in docs/architecture.md}]
          allow:
            - github.com/windlass/windlass/workers/plan/words
            - github.com/windlass/windlass/workers/plan/workload
        fit:
          list-mode: lax
          files: ["**/workers/plan/fit/*.go", "!$test"]
          deny: [{pkg: github.com/windlass/windlass/workers, desc: see the map of the planner in docs/architecture.md}]
          allow:
            - github.com/windlass/windlass/workers/plan/words
            - github.com/windlass/windlass/workers/plan/workload
        precheck:
          list-mode: lax
          files: ["**/workers/plan/precheck/*.go", "!$test"]
          deny: [{pkg: github.com/windlass/windlass/workers, desc: see the map of the planner in docs/architecture.md}]
          allow:
            - github.com/windlass/windlass/workers/plan/pass
            - github.com/windlass/windlass/workers/plan/fit
        routing:
          list-mode: lax
          files: ["**/workers/plan/routing/*.go", "!$test"]
          deny: [{pkg: github.com/windlass/windlass/workers, desc: see the map of the planner in docs/architecture.md}]
          allow:
            - github.com/windlass/windlass/workers/plan/workload
            - github.com/windlass/windlass/workers/plan/pass
        autoneg:
          list-mode: lax
          files: ["**/workers/plan/autoneg/*.go", "!$test"]
          deny: [{pkg: github.com/windlass/windlass/workers, desc: see the map of the planner in docs/architecture.md}]
          allow:
            - github.com/windlass/windlass/workers/plan/words
            - github.com/windlass/windlass/workers/plan/workload
            - github.com/windlass/windlass/workers/plan/pass
        traffic:
          list-mode: lax
          files: ["**/workers/plan/traffic/*.go", "!$test"]
          deny: [{pkg: github.com/windlass/windlass/workers, desc: see the map of the planner in docs/architecture.md}]
          allow:
            - github.com/windlass/windlass/workers/plan/words
            - github.com/windlass/windlass/workers/plan/workload
            - github.com/windlass/windlass/workers/plan/pass
            - github.com/windlass/windlass/workers/plan/routing
            - github.com/windlass/windlass/workers/plan/autoneg
        drain:
          list-mode: lax
          files: ["**/workers/plan/drain/*.go", "!$test"]
          deny: [{pkg: github.com/windlass/windlass/workers, desc: see the map of the planner in docs/architecture.md}]
          allow:
            - github.com/windlass/windlass/workers/plan/words
            - github.com/windlass/windlass/workers/plan/workload
            - github.com/windlass/windlass/workers/plan/pass
            - github.com/windlass/windlass/workers/plan/traffic
        members:
          list-mode: lax
          files: ["**/workers/plan/members/*.go", "!$test"]
          deny: [{pkg: github.com/windlass/windlass/workers, desc: see the map of the planner in docs/architecture.md}]
          allow:
            - github.com/windlass/windlass/workers/plan/words
            - github.com/windlass/windlass/workers/plan/workload
            - github.com/windlass/windlass/workers/plan/pass
            - github.com/windlass/windlass/workers/plan/fit
            - github.com/windlass/windlass/workers/plan/traffic
            - github.com/windlass/windlass/workers/plan/drain
        pool:
          list-mode: lax
          files: ["**/workers/plan/pool/*.go", "!$test"]
          deny: [{pkg: github.com/windlass/windlass/workers, desc: see the map of the planner in docs/architecture.md}]
          allow:
            - github.com/windlass/windlass/workers/plan/words
            - github.com/windlass/windlass/workers/plan/workload
            - github.com/windlass/windlass/workers/plan/pass
            - github.com/windlass/windlass/workers/plan/routing
            - github.com/windlass/windlass/workers/plan/fit
            - github.com/windlass/windlass/workers/plan/traffic
            - github.com/windlass/windlass/workers/plan/drain
            - github.com/windlass/windlass/workers/plan/members
        update:
          list-mode: lax
          files: ["**/workers/plan/update/*.go", "!$test"]
          deny: [{pkg: github.com/windlass/windlass/workers, desc: see the map of the planner in docs/architecture.md}]
          allow:
            - github.com/windlass/windlass/workers/plan/words
            - github.com/windlass/windlass/workers/plan/workload
            - github.com/windlass/windlass/workers/plan/pass
            - github.com/windlass/windlass/workers/plan/fit
            - github.com/windlass/windlass/workers/plan/traffic
            - github.com/windlass/windlass/workers/plan/pool
            - github.com/windlass/windlass/workers/plan/members
        cluster:
          list-mode: lax
          files: ["**/workers/plan/cluster/*.go", "!$test"]
          deny: [{pkg: github.com/windlass/windlass/workers, desc: see the map of the planner in docs/architecture.md}]
          allow:
            - github.com/windlass/windlass/workers/plan/words
            - github.com/windlass/windlass/workers/plan/workload
            - github.com/windlass/windlass/workers/plan/pass
            - github.com/windlass/windlass/workers/plan/routing
            - github.com/windlass/windlass/workers/plan/precheck
            - github.com/windlass/windlass/workers/plan/fit
            - github.com/windlass/windlass/workers/plan/traffic
            - github.com/windlass/windlass/workers/plan/pool
            - github.com/windlass/windlass/workers/plan/members
            - github.com/windlass/windlass/workers/plan/autoneg
            - github.com/windlass/windlass/workers/plan/update
        pure-planner:
          files: ["**/workers/plan/**", "!$test"]
          deny:
            - {pkg: context, desc: the planner does no I/O}
            - {pkg: net/http, desc: the planner does no I/O}
            - {pkg: log, desc: the planner reports through events and conditions}
            - {pkg: github.com/windlass/windlass/store, desc: the planner does no I/O}
            - {pkg: github.com/windlass/windlass/edit, desc: only the server edits declarations}
        adapters:
          list-mode: lax
          files: ["**/workers/gke/*.go", "**/workers/google/*.go", "**/workers/kube/*.go", "**/workers/traffic/*.go", "**/workers/autoneg/*.go", "!$test"]
          deny: [{pkg: github.com/windlass/windlass/workers/plan, desc: adapters know the questions and steps and not the planner}]
          allow:
            - github.com/windlass/windlass/workers/plan/pass
            - github.com/windlass/windlass/workers/plan/workload
        core:
          files: ["$all", "!$test", "!**/multicloud/**", "!**/multicloud.go", "!**/cmd/windlass/internal/service/service.go", "!**/e2e/sim/world.go"]
          deny: [{pkg: github.com/windlass/windlass/multicloud, desc: only the wiring knows the provider; see docs/multicloud.md}]
        store:
          files: ["**/store/**", "**/record/**", "!$test"]
          deny:
            - {pkg: github.com/windlass/windlass/edit, desc: what is stored does not depend on how it is edited}
            - {pkg: github.com/windlass/windlass/workers, desc: what is stored does not depend on who works on it}
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      # GKE still fills in and accepts its deprecated fields, so the emulator must too.
      - path: ^emulator/
        linters: [staticcheck]
        text: SA1019
      # Google has deprecated the whole API of GKE on AWS and Azure.
      - path: multicloud
        linters: [staticcheck]
        text: SA1019
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable:
    - gofmt
