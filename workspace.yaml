load_from:
  - python_module: renal_assets.definitions
