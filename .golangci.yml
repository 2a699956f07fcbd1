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
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    errcheck:
      exclude-functions: [os.Remove, os.RemoveAll, (io.Closer).Close, (io.ReadCloser).Close, (*os.File).Close]
    gosec:
      # Reading the files, and calling the hosts, that the user names is the job.
      excludes: [G304, G703, G704]
  exclusions:
    rules:
      # Tests start the programs and servers that they judge with, on files of their own.
      - path: (^test/|_test\.go$)
        linters: [gosec]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/fixarch/fixarch]
