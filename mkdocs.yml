site_name: cachecore
site_description: Caches, a persistent store and input pipelines for Python
use_directory_urls: false  # so that the built site also opens from a folder

theme:
  name: material
  font: false  # The site loads nothing from other hosts.
  icon:
    logo: material/cached
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: blue grey
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: blue grey
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - navigation.tabs
    - toc.follow
extra_css: [_site/style.css]
exclude_docs: |
  /_site/*.py
  __pycache__/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
not_in_nav: /repository/

hooks: [docs/_site/repository.py]
watch: [cachecore, README.md, CHANGELOG.md]

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false  # Sources and stubs are enough, so nothing has to be built.
            extensions: [docs/_site/docstrings.py]
            docstring_style: numpy
            docstring_options:
              warn_missing_types: false
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            members_order: alphabetical
            group_by_category: false
            merge_init_into_class: true
            separate_signature: true
            line_length: 88
            show_bases: false
            show_overloads: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_attribute_values: false

nav:
  - Home: index.md
  - Guides:
      - guides/choosing.md
      - Caches:
          - guides/memory.md
          - guides/notebook.md
          - guides/service.md
          - guides/models.md
          - guides/testing.md
      - Pipelines:
          - guides/pipeline.md
          - guides/training.md
      - Further:
          - guides/scaling.md
          - guides/runtime.md
  - Coming from:
      - functools: coming-from/functools.md
      - cachetools: coming-from/cachetools.md
      - async-lru: coming-from/async-lru.md
      - joblib: coming-from/joblib.md
      - tf.data: coming-from/tf-data.md
      - TensorFlow's C++: coming-from/tensorflow.md
  - Reference:
      - API:
          - reference/api/memoize.md
          - reference/api/cache.md
          - reference/api/store.md
          - reference/api/pool.md
          - reference/api/dataset.md
          - reference/api/iterator.md
          - reference/api/files.md
          - reference/api/specs.md
          - reference/api/tf.md
          - reference/api/runtime.md
          - reference/api/native.md
          - reference/api/stats.md
          - reference/api/testing.md
          - reference/api/errors.md
      - Exact rules:
          - memoize: reference/rules/memoize.md
          - Values: reference/rules/values.md
          - Cache: reference/rules/cache.md
          - reference/rules/eviction.md
          - Stores: reference/rules/store.md
          - KernelPool: reference/rules/pool.md
          - reference/rules/lifetimes.md
          - Dataset: reference/rules/dataset.md
          - Parallel stages: reference/rules/parallel.md
          - Files: reference/rules/files.md
          - Checkpoints and ranks: reference/rules/checkpoints.md
          - Keras and torch: reference/rules/frameworks.md
          - Runtime classes: reference/rules/runtime.md
      - Programs:
          - reference/bench-command.md
          - reference/model-server.md
  - Benchmarks: benchmarks.md
  - Internals:
      - internals/architecture.md
      - internals/store-format.md
      - internals/cache-file-format.md
      - internals/native.md
      - internals/cython-api.md
      - internals/contributing.md
  - Changelog: changelog.md
