"""A pretrained language model that is tuned to write a column's texts."""
