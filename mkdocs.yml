site_name: latent-bandits
site_description: Learn and plan decisions with carry-over
strict: true

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

nav:
  - Overview: index.md
  - model.md
  - Tutorials:
      - tutorials/researcher.md
      - tutorials/practitioner.md
      - tutorials/daily-job.md
  - Learning and planning:
      - choosing.md
      - estimation.md
      - own-estimators.md
      - planning.md
      - constraints.md
      - policies.md
      - environments.md
      - experiments.md
      - plotting.md
      - integrations.md
  - From a spreadsheet:
      - logs.md
      - calendars.md
      - schedules.md
      - rules.md
      - questions.md
      - spend.md
      - studies.md
      - units.md
  - Results:
      - real-logs.md
      - paper.md
      - benchmarks.md
      - benchmarks/planning.md
      - benchmarks/learning.md
      - benchmarks/logs.md
      - benchmarks/study.md
      - benchmarks/experiments.md
  - Reference:
      - related-work.md
      - glossary.md
      - api.md
      - commands.md
      - formats.md
      - architecture.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.arithmatex: {generic: true}
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

hooks:
  - tools/manual.py

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: ["tools/manual.py:Doctests"]
            heading_level: 3
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            docstring_options: {warnings: false}

extra_css:
  - manual.css
