title: tfcompkit
author: the tfcompkit contributors
copyright: "2026"
only_build_toc_files: false
exclude_patterns: [_build, _ext, _live, "**.ipynb_checkpoints", .pytest_cache]
execute:
  execute_notebooks: "off" # the tests check the stored outputs
parse:
  myst_enable_extensions: []
html:
  use_multitoc_numbering: false
sphinx:
  local_extensions:
    course: _ext
    live: _ext
    lite: _ext
  config:
    myst_heading_anchors: 3
    html_theme_options:
      use_download_button: true
      navigation_with_keys: false
      navbar_persistent: [] # or a second search box gets a bar of its own
    # The pages load nothing from the network, so a workbench is not shown as a widget. See _ext/live.py.
    nb_ipywidgets_js: {}
    nb_merge_streams: true
    nb_render_markdown_format: myst
    nb_mime_priority_overrides:
      - [html, application/vnd.jupyter.widget-view+json, null]
