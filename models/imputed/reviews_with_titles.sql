-- A table: filled anew on every run, with the same fills until the model changes.
{{ config(materialized='table') }}

select * from {{ ttita.impute(ref('stg_reviews'), ref('title_model'), details=true) }}
