site_name: energymodels
site_description: Energy-based models on graphs, in Python and numba.
# Pages open from a folder as well as from a server.
use_directory_urls: false
exclude_docs: |
  /tools/
  __pycache__/

# A page that is not listed here appears under "More".
nav:
  - Home: index.md
  - Guides:
      - Declare an architecture: models.md
      - Verify a sampler: verify.md
      - Add a term: terms.md
  - Families: families.md
  - From files:
      - commands.md
      - data.md
      - specs.md
  - Using models:
      - units.md
      - sampling.md
      - queries.md
      - exact.md
      - minimize.md
      - training.md
      - rules.md
      - directed.md
      - markov.md
      - hopfield.md
      - completion.md
      - sparse.md
      - layers.md
      - plots.md
      - executors.md
      - gpu.md
  - Probabilistic programs:
      - programs.md
      - programs-reference.md
  - Other libraries:
      - sklearn.md
      - dimod.md
      - arviz.md
  - Formats and limits:
      - limits.md
      - files.md
      - uai.md
  - API reference: reference.md
  - Methods:
      - verify-method.md
      - verify-search.md
      - engine.md
  - benchmarks.md

theme:
  name: material
  font: false # The default fonts come from another host.
  icon:
    logo: material/graph-outline
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: blue grey
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: blue grey

hooks: [docs/tools/hooks.py]

markdown_extensions:
  - tables
  - toc: { permalink: true, toc_depth: 3 }
  - pymdownx.highlight
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., plugins]
          options:
            docstring_style: null
            extensions: [docs/tools/docstrings.py]
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

validation:
  absolute_links: warn
  anchors: warn
  unrecognized_links: warn
