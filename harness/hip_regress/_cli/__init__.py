"""The `hip-regress` command.

Each command is a module with `configure`, `execute`, `EXAMPLES` by their purpose, and `EXIT_STATUSES` if it
has its own. Its docstring is the description in its help.
"""
