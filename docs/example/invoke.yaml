# Defaults for this workspace. Flags override them.
build:
  base: "6.12"
