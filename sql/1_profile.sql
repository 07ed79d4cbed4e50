-- What is missing, which kind each column is taken for, and why any will not be filled.
FROM ttita_missing('reviews');
