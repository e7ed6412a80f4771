"""Sphinx's settings. The pages load nothing from the network, and their search works from disk."""

from manual.reference import with_every_argument

project = html_title = "fairfront"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 4
default_role = "code"
smartquotes = False  # they would turn the dashes of an option into one

add_module_names = False
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
napoleon_use_ivar = True

html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["manual.css"]
html_copy_source = html_show_copyright = html_use_index = False
html_show_search_summary = False  # a page on disk may not fetch the others


def setup(app):
    app.connect("autodoc-process-docstring", with_every_argument, priority=0)
