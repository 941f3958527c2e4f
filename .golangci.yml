version: "2"
run:
  build-tags: [man, grpcnotrace]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, intrange, misspell, modernize, nolintlint, unconvert, unparam, usetesting, wastedassign]
  settings:
    errcheck:
      exclude-functions: [(*bufio.Writer).WriteString, (*bufio.Writer).WriteByte] # Flush reports it
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
