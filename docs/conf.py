"""Sphinx's settings for `make docs`."""

import os
from pathlib import Path

import feedline

os.environ |= {"KERAS_BACKEND": "torch", "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}

project, release = "feedline", feedline.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
default_role = "literal"  # as in Markdown
autodoc_default_options = {"members": True}
autodoc_member_order, autodoc_typehints, autodoc_inherit_docstrings = "bysource", "none", False
add_module_names, toc_object_entries_show_parents = True, "hide"
napoleon_use_ivar = True
html_theme, html_title = "furo", f"feedline {release}"
html_static_path, html_css_files = ["_static"], ["wide.css"]
html_show_copyright = html_show_sourcelink = False
assert Path(feedline.__file__).is_relative_to(Path(__file__).parents[1]), "the reference must be of this checkout"
