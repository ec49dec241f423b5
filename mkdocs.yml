site_name: fairattn
site_description: Fairer timm and Hugging Face transformers without demographic labels
site_dir: build/site
use_directory_urls: false
hooks: [docs/_site/hooks.py]
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md]
extra_css: [docs/_site/extra.css]

theme:
  name: material
  font: false # so that the site loads nothing from elsewhere
  palette: {primary: blue grey, accent: blue}
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]

markdown_extensions:
  - pymdownx.arithmatex: {generic: true, tex_inline_wrap: ["", ""], tex_block_wrap: ["", ""]}
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

not_in_nav: /benchmarks/

nav:
  - Home: README.md
  - Tutorial: docs/tutorial.md
  - Guides:
      - Fit your data: docs/guides/fit.md
      - Verify with few labels: docs/guides/verify.md
      - Ship and keep watch: docs/guides/ship.md
      - Repair a trained model: docs/guides/repair.md
      - Keep your Trainer: docs/guides/trainer.md
      - Embeddings: docs/guides/arrays.md
      - Protect by name: docs/guides/protect.md
      - Audit any model: docs/guides/audit.md
      - Look inside a model: docs/guides/inspect.md
      - Compare methods: docs/guides/compare.md
      - Debiased attention: docs/guides/debias.md
      - Generators: docs/guides/generators.md
      - Masked language models: docs/guides/language.md
  - Explanations:
      - The method: docs/explanations/method.md
      - What fit gains: docs/explanations/results.md
      - Leaderboards: docs/explanations/leaderboards.md
      - Intervals: docs/explanations/intervals.md
      - Without groups: docs/explanations/without-groups.md
      - Speed and memory: docs/explanations/speed.md
      - Does debiased attention help?: docs/explanations/attention.md
      - FID, KID and PLE: docs/explanations/generators.md
      - Neural collapse: docs/explanations/language.md
  - Reference:
      - Glossary: docs/reference/glossary.md
      - Commands: docs/reference/commands.md
      - Python: docs/reference/python.md
      - Data: docs/reference/data.md
      - The rules of fit: docs/reference/fit.md
      - Audits: docs/reference/audit.md
      - Models: docs/reference/models.md
      - Runs: docs/reference/running.md
      - Recipes: docs/reference/recipes.md
      - Baselines: docs/reference/baselines.md
      - Other tasks: docs/reference/other-tasks.md
      - Formats: docs/reference/formats.md
  - Changelog: CHANGELOG.md
  - Contributing: CONTRIBUTING.md
