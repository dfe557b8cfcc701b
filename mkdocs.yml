site_name: Oddsmith
site_description: Probabilities that people can act on

theme:
  name: readthedocs
  navigation_depth: 3
extra_css: [extra.css]

# Under --strict, each of these fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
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
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - Tutorials:
      - guide/tutorial-clinical.md
      - guide/tutorial-cohorts.md
      - guide/tutorial-credit.md
      - guide/tutorial-fraud.md
      - guide/tutorial-scores.md
  - Guide:
      - guide/fitting.md
      - guide/progress.md
      - guide/switching.md
      - guide/tables.md
      - guide/codes.md
      - guide/scale.md
      - guide/additive.md
      - guide/horizons.md
      - guide/calibration.md
      - guide/scores.md
      - guide/evaluation.md
      - guide/comparison.md
      - guide/report.md
      - guide/tripod.md
      - guide/subgroups.md
      - guide/planning.md
      - guide/decisions.md
      - guide/credit.md
      - guide/sets.md
      - guide/explanations.md
      - guide/deployment.md
      - guide/start-up.md
      - guide/populations.md
      - guide/monitoring.md
  - Reference:
      - api.md
      - reference/systems.md
      - reference/classifiers.md
      - reference/survival.md
      - reference/calibration.md
      - reference/evaluation.md
      - reference/saved-models.md
      - reference/results.md
      - reference/progress.md
      - reference/errors.md
      - reference/odds.md
      - reference/metrics.md
      - reference/decision.md
      - reference/credit.md
      - reference/shift.md
      - reference/drift.md
      - reference/fairness.md
      - reference/planning.md
      - reference/mlflow.md
      - reference/command-line.md
      - reference/files.md
      - reference/columns.md
      - reference/model-file.md
      - reference/onnx.md
      - reference/sql.md
      - glossary.md
  - Methods:
      - methods/default-model.md
      - methods/linear-member.md
      - methods/neural-member.md
      - methods/stacking.md
      - methods/derived-features.md
      - methods/text.md
      - methods/categories.md
      - methods/additive-terms.md
      - methods/additive.md
      - methods/survival.md
      - methods/risk-intervals.md
      - methods/leaks.md
      - methods/overlap.md
      - methods/codes.md
      - methods/boosting.md
      - methods/partitioned-training.md
      - methods/calibration.md
      - methods/evaluation.md
      - methods/verdict.md
      - methods/censoring.md
      - methods/explanations.md
      - methods/decisions.md
      - methods/credit.md
      - methods/populations.md
      - methods/requests.md
      - methods/performance.md
  - Development:
      - architecture.md
