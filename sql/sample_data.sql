-- Generated tables for the other scripts and the dbt example: `reviews`, with gaps in three columns.
CREATE OR REPLACE MACRO noise(id, tag) AS md5_number_lower(id::VARCHAR || tag) % 10000 / 10000;
CREATE OR REPLACE MACRO pick(id, tag, choices) AS choices[1 + floor(len(choices) * noise(id, tag))::INT];

CREATE OR REPLACE MACRO sample_reviews(first_id, last_id) AS TABLE
  WITH complete AS (
    SELECT
      review_id,
      pick(review_id, 'wood', ['oak', 'pine', 'teak', 'walnut', 'birch', 'maple']) AS wood,
      pick(review_id, 'thing', ['desk', 'chair', 'shelf', 'bed', 'stool', 'bench', 'table']) AS thing,
      pick(review_id, 'room', ['kitchen', 'study', 'hall', 'attic', 'bedroom', 'porch', 'office']) AS room,
      pick(review_id, 'stars', [1, 2, 3, 4, 5]) AS rating,
      ['Broken', 'Wobbly', 'Decent', 'Sturdy', 'Wonderful'][rating] AS verdict,
      round(20 * len(wood) + 15 * len(thing) + 30 * noise(review_id, 'price'), 2)::DECIMAL(6, 2) AS price
    FROM range(first_id, last_id + 1) AS ids(review_id)
  )
  SELECT
    review_id,
    format('I bought this {} {} for my {}. After {} days I find it {}.', wood, thing, room, review_id % 90 + 2, lower(verdict)) AS body,
    wood,
    thing,
    if(noise(review_id, 'a') < 0.1, NULL, rating >= 4 OR noise(review_id, 'kind') < 0.1) AS recommended,
    if(noise(review_id, 'b') < 0.1, NULL, price) AS price,
    if(noise(review_id, 'c') < 0.1, NULL, format('{} {} {} for the {}', verdict, wood, thing, room)) AS title
  FROM complete;

CREATE OR REPLACE TABLE reviews AS FROM sample_reviews(1, 1000);

-- `purchases` has gaps that the table itself determines, and gaps that it only hints at.
CREATE OR REPLACE MACRO sample_purchases(first_id, last_id) AS TABLE
  WITH complete AS (
    SELECT
      purchase_id,
      pick(purchase_id, 'product', ['lamp', 'rug', 'vase', 'clock', 'mirror', 'cushion', 'candle', 'frame']) AS product,
      pick(purchase_id, 'quantity', [1, 1, 2, 3, 4, 6]) AS quantity,
      (floor(5 + 60 * noise(product, 'price')) + 0.95)::DECIMAL(6, 2) AS price,
      round(quantity * len(product) * (0.18 + 0.04 * noise(purchase_id, 'weight')), 1)::DOUBLE AS kilos
    FROM range(first_id, last_id + 1) AS ids(purchase_id)
  )
  SELECT
    purchase_id, product, quantity,
    if(noise(purchase_id, 'd') < 0.1, NULL, price) AS price,
    if(noise(purchase_id, 'e') < 0.1, NULL, quantity * price)::DECIMAL(8, 2) AS total,
    if(noise(purchase_id, 'f') < 0.1, NULL, kilos) AS kilos
  FROM complete;

CREATE OR REPLACE TABLE purchases AS FROM sample_purchases(1, 1000);
