-- The public functions. Each is a temporary macro over private Python functions, so nothing is written to the file.
-- Rows always come through query_table, which sees what the caller sees and never runs a name as SQL.

-- Who is asking: the registered connection, the database that holds its models, and where its names are looked up.
CREATE OR REPLACE TEMP MACRO __ttita_call(name, arguments) AS
  to_json({
    name: name, arguments: arguments, connection: __ttita_connection(),
    database: current_database(), search_path: current_setting('search_path')
  })::VARCHAR;

-- What a source may be. Only the caller's own query sees temporary and uncommitted objects.
CREATE OR REPLACE TEMP MACRO __ttita_objects(source) AS (
  SELECT coalesce(list(__ttita_place), []) FROM (
    SELECT [database_name, schema_name, table_name] AS __ttita_place FROM duckdb_tables()
    UNION ALL
    SELECT [database_name, schema_name, __ttita_view.view_name] FROM duckdb_views() AS __ttita_view
  )
  WHERE contains(lower(replace(source, '""', '"')), lower(__ttita_place[3]))
);

CREATE OR REPLACE TEMP MACRO __ttita_types(source) AS (
  SELECT to_json(__ttita_row)::VARCHAR
  FROM (SELECT typeof(any_value(COLUMNS(*))) AS '\0' FROM (FROM query_table(source) LIMIT 0)) AS __ttita_row
);

-- The commonest offset in each TIMETZ column, which Arrow drops. Without such a column the source is not read.
-- It is one aggregate over pairs, since DuckDB 2.0 takes a minute to plan a mode() for each of 1,000 columns.
CREATE OR REPLACE TEMP MACRO __ttita_zones(source) AS (
  WITH __ttita_offsets AS (
    SELECT CASE WHEN typeof(COLUMNS(*)) = 'TIME WITH TIME ZONE' THEN regexp_extract(COLUMNS(*)::VARCHAR, '[+-][0-9:]+') END
      AS '\0'
    FROM query_table(source) AS __ttita_row WHERE contains(typeof(__ttita_row), 'TIME WITH TIME ZONE')
  ), __ttita_pairs AS (
    SELECT unnest(map_entries(to_json(__ttita_offsets)::MAP(VARCHAR, VARCHAR))) AS pair FROM __ttita_offsets
  )
  SELECT map_from_entries(list(zone)) FROM (SELECT mode(pair) AS zone FROM __ttita_pairs WHERE pair.value IS NOT NULL GROUP BY pair.key)
);

-- Runs a job a fraction of a second at a time, because DuckDB can only stop a query between calls.
CREATE OR REPLACE TEMP MACRO __ttita_finish(job, shape) AS TABLE
  WITH RECURSIVE __ttita_turns(id, result) AS (
    SELECT job, NULL::VARCHAR
    UNION ALL
    SELECT id, __ttita_advance(id) FROM __ttita_turns WHERE result IS NULL
  )
  SELECT __ttita_result.*
  FROM (SELECT unnest(from_json(result, shape)) AS __ttita_result FROM __ttita_turns WHERE result IS NOT NULL);

CREATE OR REPLACE TEMP MACRO __ttita_run(call, shape) AS TABLE
  WITH __ttita_job AS MATERIALIZED (SELECT __ttita_open(call, current_query_id(), '{}', __ttita_listen(0)) AS id)
  FROM __ttita_finish((SELECT id FROM __ttita_job), shape);

-- The same, once the job has been fed every row of the source.
CREATE OR REPLACE TEMP MACRO __ttita_run_on(source, call, shape) AS TABLE
  WITH __ttita_job AS MATERIALIZED (SELECT __ttita_open(call, current_query_id(), __ttita_types(source), __ttita_listen(0)) AS id),
  __ttita_fed AS MATERIALIZED (
    SELECT count(__ttita_feed((SELECT id FROM __ttita_job), __ttita_row, hash(__ttita_row))) AS fed
    FROM query_table(source) AS __ttita_row
  )
  FROM __ttita_finish((SELECT id FROM __ttita_job, __ttita_fed WHERE fed >= 0), shape);

CREATE OR REPLACE TEMP MACRO ttita_missing(source, $missing_parameters) AS TABLE
  FROM __ttita_run_on(
    source,
    __ttita_call('missing', {$missing_fields}),
    '[{"column_name": "VARCHAR", "column_type": "VARCHAR", "kind": "VARCHAR", "missing": "BIGINT",
       "missing_share": "DOUBLE", "note": "VARCHAR"}]'
  );

CREATE OR REPLACE TEMP MACRO ttita_train(source, $train_parameters) AS TABLE
  FROM __ttita_run_on(
    source,
    __ttita_call('train', {
      source: source, objects: __ttita_objects(source), zones: __ttita_zones(source), $train_fields
    }),
    '[{"model": "VARCHAR", "version": "INTEGER", "target": "VARCHAR", "kind": "VARCHAR", "train_rows": "BIGINT",
       "metric": "VARCHAR", "score": "DOUBLE", "baseline": "VARCHAR", "baseline_score": "DOUBLE",
       "device": "VARCHAR", "seconds": "DOUBLE"}]'
  );

CREATE OR REPLACE TEMP MACRO ttita_train(source, $train_parameters) AS (
  SELECT list(__ttita_trained) FROM ttita_train(source, $train_arguments) AS __ttita_trained
);

CREATE OR REPLACE TEMP MACRO ttita_evaluate(source, $evaluate_parameters) AS TABLE
  FROM __ttita_run_on(
    source,
    __ttita_call('evaluate', {$evaluate_fields}),
    '[{"target": "VARCHAR", "method": "VARCHAR", "metric": "VARCHAR", "score": "DOUBLE", "std_error": "DOUBLE",
       "cells": "BIGINT"}]'
  );

CREATE OR REPLACE TEMP MACRO ttita_importance(source, $importance_parameters) AS TABLE
  FROM __ttita_run_on(
    source,
    __ttita_call('importance', {source: source, objects: __ttita_objects(source), $importance_fields}),
    '[{"target": "VARCHAR", "column_name": "VARCHAR", "importance": "DOUBLE"}]'
  );

CREATE OR REPLACE TEMP MACRO ttita_models() AS TABLE
  FROM __ttita_run(
    __ttita_call('models', NULL),
    '[{"model": "VARCHAR", "version": "INTEGER", "target": "VARCHAR", "kind": "VARCHAR", "inputs": ["VARCHAR"],
       "options": "JSON", "train_rows": "BIGINT", "metric": "VARCHAR", "score": "DOUBLE", "baseline": "VARCHAR",
       "baseline_score": "DOUBLE", "device": "VARCHAR", "seconds": "DOUBLE", "size_bytes": "BIGINT",
       "trained_at": "TIMESTAMP", "note": "VARCHAR", "predictors": "MAP(VARCHAR, DOUBLE)",
       "derived_share": "DOUBLE"}]'
  );

CREATE OR REPLACE TEMP MACRO ttita_rules(model, version := NULL) AS TABLE
  FROM __ttita_run(
    __ttita_call('rules', {model: model, version: version}),
    '[{"target": "VARCHAR", "kind": "VARCHAR", "rule": "VARCHAR", "support": "BIGINT", "holds": "DOUBLE",
       "declared": "BOOLEAN"}]'
  );

CREATE OR REPLACE TEMP MACRO ttita_drop(model, version := NULL) AS TABLE
  FROM __ttita_run(__ttita_call('drop', {model: model, version: version}), '[{"model": "VARCHAR", "version": "INTEGER"}]');

CREATE OR REPLACE TEMP MACRO ttita_drop(model, version := NULL) AS (
  SELECT list(__ttita_dropped) FROM ttita_drop(model, version := version) AS __ttita_dropped
);

-- Which columns are targets depends on the model, so Python writes the query when it is bound.
CREATE OR REPLACE TEMP MACRO ttita_impute(source, $impute_parameters) AS TABLE
  WITH __ttita_source AS NOT MATERIALIZED (FROM query_table(source))
  FROM query(__ttita_query(__ttita_call('impute', {source: source, $impute_fields})));

-- Only a row that may have a gap goes to Python.
CREATE OR REPLACE TEMP MACRO __ttita_fill(plan, cell, r) AS coalesce(
  cast_to_type(
    CASE WHEN starts_with(plan, 'codes:') OR cell IS NULL
      OR CASE WHEN typeof(cell) IN ('FLOAT', 'DOUBLE') THEN isnan(try_cast(cell AS DOUBLE)) END
    -- The empty string makes a copy: inside coalesce, DuckDB 1.5 frees a Python function's strings too early.
    THEN __ttita_fill_value(plan, __ttita_connection(), current_query_id(), r) || '' END,
    cell
  ),
  cell
);

-- __ttita_plan has constant arguments, so DuckDB calls it while planning and not for each row.
CREATE OR REPLACE TEMP MACRO ttita_impute(model, target, r, $scalar_parameters) AS
  __ttita_fill(__ttita_plan(__ttita_call('impute', {model: model, target: target, $scalar_fields})), r[target], r);

CREATE OR REPLACE TEMP MACRO ttita_pool(estimate, variance, df := NULL) AS
  __ttita_pool(
    count(*), count(estimate + variance), avg(estimate::DOUBLE), var_samp(estimate::DOUBLE),
    avg(variance::DOUBLE), min(variance::DOUBLE), avg(df::DOUBLE)
  );

-- A side connection reads the source, so it is told the settings and variables that the caller reads it under.
CREATE OR REPLACE TEMP MACRO __ttita_context() AS {
  settings: (SELECT list([name, value]) FROM duckdb_settings()),
  variables: (SELECT list([name, type, value]) FROM duckdb_variables())
};

CREATE OR REPLACE TEMP MACRO ttita_materialize(source, $materialize_parameters) AS TABLE
  WITH __ttita_job AS MATERIALIZED (
    SELECT __ttita_open(__ttita_call('materialize', {
      source: source, objects: __ttita_objects(source), context: __ttita_context(),
      is_stored: (FROM query(__ttita_is_stored(__ttita_call('materialize', {source: source})))),
      $materialize_fields
    }), current_query_id(), __ttita_types(source), __ttita_listen(0)) AS id
  )
  FROM __ttita_finish(
    (SELECT id FROM __ttita_job),
    '[{"view_name": "VARCHAR", "target": "VARCHAR", "filled": "BIGINT", "reused": "BIGINT", "left_null": "BIGINT"}]'
  );
