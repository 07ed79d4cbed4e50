-- A regression on a table with gaps: fit it on each of twenty completed copies, and pool each coefficient.
WITH copies AS (
  SELECT draw, price AS y, len(wood) AS x FROM ttita_impute('reviews', 'price', draws := 20)
), fits AS (
  SELECT
    draw, count(*) AS n, regr_slope(y, x) AS slope, regr_intercept(y, x) AS intercept,
    regr_avgx(y, x) AS mean_x, regr_sxx(y, x) AS sum_of_squares,
    regr_syy(y, x) * (1 - regr_r2(y, x)) / (n - 2) AS residual_variance
  FROM copies GROUP BY draw
), terms AS (
  SELECT 'slope' AS term, slope AS estimate, residual_variance / sum_of_squares AS variance, n FROM fits
  UNION ALL
  SELECT 'intercept', intercept, residual_variance * (1 / n + mean_x ** 2 / sum_of_squares), n FROM fits
)
SELECT term, unnest(ttita_pool(estimate, variance, df := n - 2)) FROM terms GROUP BY term ORDER BY term;
