version: "2"
run:
  timeout: 20m
linters:
  enable:
    - bodyclose
    - containedctx
    - errchkjson
    - errorlint
    - gocritic
    - gosec
    - lll
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    errcheck:
      exclude-functions: [os.Remove, os.RemoveAll, (io.Closer).Close, (io.ReadCloser).Close, (*os.File).Close]
    lll: {line-length: 120, tab-width: 4}
    gosec:
      # errcheck covers G104. Reading the files, and calling the hosts, that the user names is the job.
      excludes: [G104, G304, G703, G704]
  exclusions:
    rules:
      # Tests start the programs and servers that they judge with, on files of their own.
      - path: (^test/|^internal/testkit/|_test\.go$)
        linters: [gosec]
      # Tables of cases and struct tags cannot always be wrapped.
      - path: (^test/|^internal/testkit/|_test\.go$)
        linters: [lll]
      - source: 'doc:"'
        linters: [lll]
      # A bit reader narrows numbers on purpose.
      - path: ^internal/compression/gunzip/
        text: G115
      # Fixtures read as a small language.
      - path: (^test/|^internal/testkit/|_test\.go$)
        text: dot.imports
issues:
  max-same-issues: 0
  max-issues-per-linter: 0
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/fixarch/fixarch]
