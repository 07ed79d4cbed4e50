"""Arrow in, Arrow out: training, filling and the stored format. Nothing here knows DuckDB."""
