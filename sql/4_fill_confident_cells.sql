-- Each fill comes flagged, with its confidence and, for a number, a 90% interval.
SELECT review_id, price, price_low, price_high, price_confidence
FROM ttita_impute('reviews', details := true) WHERE price_imputed LIMIT 5;

-- Cells that are less than 95% sure stay NULL.
SELECT count(*) FILTER (recommended_imputed) AS filled, count(*) - count(recommended) AS left_null
FROM ttita_impute('reviews', 'recommended', min_confidence := 0.95, details := true);
