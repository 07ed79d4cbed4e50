-- Incremental: only new rows reach the model, and earlier fills stay even after it is retrained.
{{ config(materialized='incremental') }}

with new_reviews as (
  select * from {{ ref('stg_reviews') }}
  {% if is_incremental() %} where review_id not in (select review_id from {{ this }}) {% endif %}
)

select * from {{ ttita.impute('new_reviews', ref('title_model')) }}
