site_name: paribus
site_description: Can I trust this prediction, and what would change it?
use_directory_urls: false
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            inherited_members: true
            members_order: source
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - Start:
      - index.md
      - pricing.md
      - book.md
      - coming-from.md
      - gallery.md
  - Can I trust it?:
      - verdicts.md
      - second-opinion.md
      - weak-spots.md
      - importance.md
      - compare.md
      - monitoring.md
      - training-rows.md
      - validation.md
  - What would change it?:
      - profiles.md
      - shapley.md
      - reasons.md
      - advice.md
  - Use:
      - inputs.md
      - models.md
      - columns.md
      - reports.md
      - explorer.md
      - command-line.md
      - large-data.md
      - datasets.md
  - Reference:
      - reference.md
      - glossary.md
      - engines.md
      - speed.md
      - architecture.md
