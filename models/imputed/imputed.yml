version: 2

models:
  - name: reviews_with_titles
    columns:
      - {name: title, data_tests: [not_null]}
  - name: reviews_with_prices
    columns:
      - {name: price, data_tests: [not_null]}
  - name: review_history
    columns:
      - {name: review_id, data_tests: [unique]}
      - {name: title, data_tests: [not_null]}
