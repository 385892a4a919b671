failure-threshold: style
ignored:
  - DL3008 # Debian and Ubuntu withdraw old versions, so a pinned apt package breaks the build
