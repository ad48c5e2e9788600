site_name: longsave
site_description: Game saves for Python that survive crashes, refactors and years of updates.
site_dir: build/site
strict: true
use_directory_urls: false  # The built site then opens from a folder, without a server.
hooks: [docs/site/hooks.py]
watch: [README.md, CHANGELOG.md, src]
exclude_docs: |
  site/hooks.py
  __pycache__/
extra_css: [site/style.css]

# In strict mode each of these warnings fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  icon:
    logo: material/content-save
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight, toc.follow]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

markdown_extensions:
  - pymdownx.highlight:
      pygments_lang_class: true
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
            filters: ["!^_"]
            heading_level: 2
            line_length: 88
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_labels: false
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            show_symbol_type_heading: true
            signature_crossrefs: true

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How to:
      - Save and load: guide.md
      - Continue and New Game: playthroughs.md
      - Save your own classes: types.md
      - Save numpy, pygame and pandas: libraries.md
      - Change your data: migrations.md
      - Check old saves before a release: guard.md
      - Handle errors: errors.md
      - Ship a game: shipping.md
      - Let players edit settings: settings.md
      - Encrypt and seal saves: protecting.md
      - Save a huge world: chunks.md
      - Sync between devices: sync.md
      - Host players' saves: service.md
      - Save in the browser: browser.md
      - Run a game server: servers.md
      - Turn a value into bytes: blobs.md
      - Add a format or a store: extending.md
  - Coming from:
      - pickle: from-pickle.md
      - Hand-made JSON: from-json.md
      - Workes.SaveSystem: from-workes.md
  - Reference:
      - SaveManager: reference/manager.md
      - State and results: reference/state.md
      - Schemas and migrations: reference/schemas.md
      - Formats and signing: reference/formats.md
      - Stores and the service: reference/stores.md
      - Errors: reference/errors.md
      - Blobs: reference/durable.md
      - Guard and testing: reference/guard.md
      - Command line: cli.md
      - Changelog: changelog.md
  - Inside longsave:
      - Durability: durability.md
      - How it is tested: testing.md
      - Speed: speed.md
      - File formats: formats.md
      - Architecture: architecture.md
