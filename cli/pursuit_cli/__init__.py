"""The `pursuit` command. Each command imports its dependencies lazily, so `--help` is fast."""
