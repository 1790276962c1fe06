version: "2"
run:
  build-tags: [flood, dist, interop, chaos, zookeeper, upgrade, browser]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, funlen, gocognit, misspell, nolintlint, revive, unconvert]
  settings:
    funlen: {lines: 70, statements: -1, ignore-comments: true}
    gocognit: {min-complexity: 30}
    misspell: {ignore-rules: [cancelled, cancelling]}
  exclusions:
    presets: [std-error-handling]
    rules:
      - {path: _test\.go, linters: [funlen, gocognit]}
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
