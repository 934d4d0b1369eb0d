site_name: formulavalid
theme: readthedocs
markdown_extensions: [tables, fenced_code]
validation: {anchors: warn}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            show_source: false
            show_root_heading: true
            show_root_full_path: false
            heading_level: 3
nav:
  - index.md
  - tutorial.md
  - Questions:
      - errors.md
      - shapes.md
      - broken-lines.md
      - jumps.md
      - polynomials.md
      - splines.md
      - effects.md
      - counts.md
      - surveys.md
      - survival.md
      - indicators.md
      - comparisons.md
  - Use:
      - data.md
      - reports.md
      - command-line.md
      - migrating.md
      - api.md
  - Project:
      - methods.md
      - validation.md
      - error-rates.md
      - performance.md
      - contributing.md
      - changelog.md
