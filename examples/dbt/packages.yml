packages:
  - local: "{{ env_var('TTITA_DBT') }}"  # export TTITA_DBT=$(ttita dbt-package)
