name: ttita
version: "0.1.0"
config-version: 2
require-dbt-version: ">=1.8.0"

on-run-start:
  - "{{ ttita.check_project() }}"
