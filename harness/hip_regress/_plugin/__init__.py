"""The pytest plugin.

pytest knows this package as `hip-regress`, and the hooks by their module's name, so `-p` takes either.
"""

pytest_plugins = ["hip_regress._plugin.hooks"]
