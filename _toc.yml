format: jb-book
root: book/index.md
parts:
  - chapters:
      - file: notebooks/00_quick_start.ipynb
      - file: book/running.md
  - caption: "Part 1: Comparing strategies"
    numbered: 1
    chapters:
      - file: notebooks/01_blocks.ipynb
      - file: notebooks/02_cross_validation.ipynb
      - file: notebooks/03_strategies.ipynb
      - file: notebooks/04_paired_comparison.ipynb
      - file: notebooks/05_variants.ipynb
  - caption: "Part 2: What each block contributes"
    numbered: 1
    chapters:
      - file: notebooks/06_ablation_addition.ipynb
      - file: notebooks/07_contributions_disagree.ipynb
      - file: notebooks/08_diagnostics.ipynb
      - file: notebooks/09_intervals.ipynb
  - caption: "Part 3: Other outcomes, harder data"
    numbered: 1
    chapters:
      - file: notebooks/10_binary_outcomes.ipynb
      - file: notebooks/11_survival.ipynb
      - file: notebooks/12_wide_data.ipynb
      - file: notebooks/13_preparing_assays.ipynb
      - file: notebooks/14_batches.ipynb
      - file: notebooks/15_beyond_the_generator.ipynb
  - caption: "Part 4: Larger benchmarks"
    numbered: 1
    chapters:
      - file: notebooks/16_factorial_designs.ipynb
      - file: notebooks/17_your_own_strategy.ipynb
  - caption: "Part 5: Real studies and decisions"
    numbered: 1
    chapters:
      - file: notebooks/18_alzheimers.ipynb
      - file: notebooks/19_labour_onset.ipynb
      - file: notebooks/20_panel_and_sample_size.ipynb
      - file: notebooks/21_capstone.ipynb
      - file: notebooks/22_your_own_study.ipynb
  - caption: Tools
    chapters:
      - file: book/explorer.md
      - file: book/checklist.md
      - file: book/your-data.md
  - caption: Reference
    chapters:
      - file: book/field.md
      - file: book/methods.md
      - file: book/measurements.md
      - file: book/glossary.md
      - file: book/references.md
      - file: book/api.md
      - file: book/changelog.md
      - file: book/contributing.md
