title: Benchmarking multi-omics integration
author: the omibench_lite authors
copyright: "2027"
exclude_patterns: [".*", _build, "**.ipynb_checkpoints"]

# The site shows the stored outputs, which are the ones that nbval tests.
execute:
  execute_notebooks: "off"

parse:
  # No linkify: it would turn file names such as setup.py into links.
  myst_enable_extensions: [colon_fence, deflist, dollarmath, tasklist]

latex:
  use_jupyterbook_latex: false

# book/_tools/site_links.py fills these in when the project is on GitHub.
repository:
  url: ""
  branch: HEAD
launch_buttons:
  notebook_interface: jupyterlab

sphinx:
  local_extensions:
    site_downloads: book/_tools
    site_lessons: book/_tools
    site_links: book/_tools
    site_search: book/_tools
  # Without this and navbar_persistent, the mobile navigation drawer does not open.
  recursive_update: true
  config:
    # Replaces the default list, in which sphinx_thebe throws a script error.
    extensions:
      - jupyter_book
      - myst_nb
      - site_downloads
      - site_lessons
      - site_links
      - site_search
      - sphinx-mathjax-offline
      - sphinx.ext.autodoc
      - sphinx.ext.napoleon
      - sphinx_book_theme
      - sphinx_comments
      - sphinx_copybutton
      - sphinx_design
      - sphinx_external_toc
      - sphinx_togglebutton
    include_patterns: ["book/*.md", "notebooks/*.ipynb"]
    html_static_path: [book/_static]
    html_css_files: [course.css]
    html_js_files: [course.js]
    # course.js enlarges a figure in a dialog.
    html_scaled_image_link: false
    html_theme_options:
      navbar_persistent: []
      search_bar_text: Search the course
      show_toc_level: 1
    myst_enable_checkboxes: true
    myst_heading_anchors: 4
    nb_render_markdown_format: myst
    autodoc_member_order: bysource
    autodoc_typehints: none
    # Other projects' types could be resolved only over the network.
    nitpick_ignore_regex: [["py:(class|obj|exc)", ".*"]]
