"""The `hip-regress` command. Each subcommand is a module with `configure` and `execute`."""
