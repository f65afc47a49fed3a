"""Sphinx's settings for the manual's site, which `scripts/docs` builds."""

project = "hip-regress"
html_title = "hip-regress"
html_theme = "furo"
html_static_path = ["style"]
html_css_files = ["manual.css"]
html_show_copyright = False
html_copy_source = False
extensions = ["myst_parser"]
myst_heading_anchors = 3
smartquotes = False  # They would turn the hyphens of an option into a dash.
nitpicky = True
