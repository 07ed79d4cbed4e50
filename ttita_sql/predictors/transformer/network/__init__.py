"""PyTorch modules: encoders, the decoder and the heads. Nothing here knows Arrow or DuckDB."""
