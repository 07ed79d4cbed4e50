-- Is the model better than simpler methods? This hides known prices and scores each method on them.
SELECT method, score, std_error FROM ttita_evaluate('reviews', 'price', exclude := ['body', 'title'])
WHERE metric = 'rmse' ORDER BY score;

-- Which columns does the stored model rely on?
FROM ttita_importance('reviews', 'price');
