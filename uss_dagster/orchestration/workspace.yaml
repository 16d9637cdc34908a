load_from:
  - python_module:
      module_name: uss_dagster.definitions
      location_name: uss
