# `make docs` builds the manual into site/. Its pages load nothing from the network.
site_name: fairfront
strict: true
use_directory_urls: false
hooks: [docs/generated.py]
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false
  titles_only: true
extra_css: [manual.css]

markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}  # one entry may cover several
            extensions: [docs/generated.py]
            filters: ["!^_"]
            heading_level: 1
            inherited_members: true
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

# docs/generated.py adds the reference.
nav:
  - Overview: index.md
  - tutorial.md
  - Guides:
      - guides/lending.md
      - guides/hiring.md
      - guides/clinical-risk.md
      - guides/insurance.md
      - guides/moderation.md
      - guides/research.md
      - guides/monitoring.md
      - Examples: examples.md
  - Asking for fairness:
      - criteria.md
      - policies.md
      - floors.md
      - finding-groups.md
      - tasks.md
      - guarantee.md
      - report.md
  - Finding models:
      - repair.md
      - explaining.md
      - training.md
      - own-loop.md
      - heads.md
      - large.md
      - storage.md
  - Data and commands:
      - engines.md
      - command-line.md
      - inputs.md
      - files.md
      - checks.md
      - columns.md
      - from-fairlearn.md
  - The project:
      - benchmarks.md
      - cpt-study.md
      - architecture.md
      - format.md
      - Changelog: changelog.md
