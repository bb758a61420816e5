version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errname
    - errorlint
    - gocritic
    - intrange
    - misspell
    - modernize
    - nilerr
    - noctx
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      # Nothing is written through these, so a failed Close loses nothing.
      exclude-functions:
        - (io.Closer).Close
        - (net.Conn).Close
        - (net.Listener).Close
        - (*os.File).Close
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [kanat]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
