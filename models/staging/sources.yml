version: 2

sources:
  - name: shop
    schema: main
    tables:
      - name: reviews
        description: Made by sql/sample_data.sql.
