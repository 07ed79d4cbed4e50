-- One model for every column that has gaps. The scores come from held-out rows.
CALL ttita_train('reviews');

-- The completed table.
FROM ttita_impute('reviews') LIMIT 5;

-- One column, inside any query.
SELECT review_id, ttita_impute('reviews', 'title', r) AS title FROM reviews r WHERE r.title IS NULL LIMIT 5;
