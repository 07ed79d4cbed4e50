-- A 4-8-4 hours survey, from gaps to a pooled mean with its interval. The data is generated, so the truth is known.
CREATE OR REPLACE MACRO noise(id, tag) AS md5_number_lower(id::VARCHAR || tag) % 10000 / 10000;

-- People answer in months 1 to 4 and 13 to 16. Many work exactly 40 hours.
CREATE OR REPLACE TABLE truth AS
SELECT
  person, month,
  if(noise(person, 'job') < 0.3, 'part-time', 'full-time') AS job,
  round(500 + 1000 * noise(person, 'weight')) AS weight,
  CASE
    WHEN job = 'full-time' AND noise(person, 'fixed') < 0.6 THEN 40
    ELSE if(job = 'part-time', 10, 36) + 16 * noise(person, 'level') + 8 * noise(person * 100 + month, 'week')
  END::INT AS hours
FROM range(1000) AS people(person), unnest([1, 2, 3, 4, 13, 14, 15, 16]) AS months(month);

-- Part-timers answer less often, so the mean of the answers is too high. 999 is a refusal and -1 is "don't know".
CREATE OR REPLACE TABLE survey AS
SELECT * REPLACE (
  CASE
    WHEN noise(person * 100 + month, 'refuses') < if(job = 'part-time', 0.35, 0.08) THEN 999
    WHEN noise(person * 100 + month, 'unsure') < 0.03 THEN -1
    ELSE hours
  END AS hours
) FROM truth;

CALL ttita_train('survey', 'hours', entity := 'person', period := 'month', missing_values := {hours: [999, -1]});

-- Analyse each completed copy as if it were the real survey: a weighted mean, with a variance clustered by person.
CREATE OR REPLACE TABLE estimates AS
WITH people AS (
  SELECT draw, person, sum(weight * hours) AS total, sum(weight) AS weight
  FROM ttita_impute('survey', draws := 20) GROUP BY ALL
), centred AS (
  SELECT *, sum(total) OVER copy / sum(weight) OVER copy AS mean FROM people WINDOW copy AS (PARTITION BY draw)
)
SELECT
  draw, any_value(mean) AS mean, count(*) - 1 AS df,
  count(*) / (count(*) - 1) * sum((total - mean * weight) ** 2) / sum(weight) ** 2 AS variance
FROM centred GROUP BY draw;

-- Rubin's rules join the twenty analyses into one.
SELECT
  pooled.*,
  (SELECT weighted_avg(hours, weight) FROM survey WHERE hours NOT IN (999, -1)) AS answers_only,
  (SELECT weighted_avg(hours, weight) FROM truth) AS true_mean
FROM (SELECT ttita_pool(mean, variance, df := df) AS pooled FROM estimates);
