"""The ways of predicting a cell, a file or folder each."""
