"""All that knows DuckDB: macros, Arrow UDFs, the model registry and materialized views."""
