version: "2"
linters:
  default: standard
  enable:
    - errorlint
    - gocritic
    - misspell
    - nilerr
    - revive
    - unconvert
  exclusions:
    presets:
      # Close on something that was only read, and printing to a terminal.
      - std-error-handling
formatters:
  enable:
    - gofmt
