-- The view reviews_imputed is plain SQL, so any DuckDB client can read it.
CALL ttita_materialize('reviews');

-- A refresh predicts only the rows that are new or changed.
INSERT INTO reviews FROM sample_reviews(1001, 1050);
CALL ttita_materialize('reviews');

SELECT count(*) AS reviews, count(title) AS titles FROM reviews_imputed;
