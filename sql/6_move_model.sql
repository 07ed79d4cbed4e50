-- A model is a row per version in _ttita.models. Copy the rows to a database that has no model of that name.
ATTACH 'other.duckdb' AS other;
CREATE SCHEMA IF NOT EXISTS other._ttita;
CREATE TABLE IF NOT EXISTS other._ttita.models AS FROM _ttita.models LIMIT 0;
INSERT INTO other._ttita.models FROM _ttita.models WHERE model = 'reviews' AND id NOT IN (SELECT id FROM other._ttita.models);
CREATE OR REPLACE TABLE other.reviews AS FROM sample_reviews(2001, 2100);

USE other;
SELECT count(*) AS reviews, count(title) AS titles FROM ttita_impute('reviews');
