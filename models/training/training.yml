version: 2

models:
  - name: title_model
    data_tests:
      - ttita.beats_baseline
  - name: price_model
    data_tests:
      - ttita.beats_baseline:
          arguments:
            margin: 0.1
