-- A live view: filled whenever it is read, so its readers need the ttita functions.
{{ config(materialized='view') }}

select * from {{ ttita.impute(ref('stg_reviews'), ref('price_model')) }}
