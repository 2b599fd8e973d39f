version: "2"
run:
  timeout: 10m
linters:
  default: standard
  enable:
    - copyloopvar
    - errorlint
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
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
