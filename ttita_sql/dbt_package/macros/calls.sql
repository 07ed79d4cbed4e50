{# The body of a training node. The node's table holds its scores, and the model takes the node's name. #}
{% macro train(source) %}
  {{ config(materialized='table') }}
  {% if execute and config.get('materialized') != 'table' %}
    {{ exceptions.raise_compiler_error(this.identifier ~ " calls ttita.train, so it must be materialized as a table. Anything else would not train.") }}
  {% endif %}
  {% set defaults = {'retrain': 'always' if should_full_refresh() else 'grown', 'prune': true} %}
  {% do defaults.update(kwargs) %}
  select * from ttita_train({{ ttita.relation_name(source) }}, model := {{ ttita.relation_name(this) }}{{ ttita.named(defaults) }})
{% endmacro %}

{# The source with its gaps filled, for a FROM clause. `model` is a ref(), which makes dbt train first. #}
{% macro impute(source, model) %}
  {%- if model is string -%}
    {{ exceptions.raise_compiler_error("Give ttita.impute its model as ref('" ~ model ~ "'), so that dbt trains it first.") }}
  {%- endif -%}
  ttita_impute({{ ttita.relation_name(source) }}, model := {{ ttita.relation_name(model) }}{{ ttita.named(kwargs) }})
{%- endmacro %}

{# The rules of a training node's model, for a FROM clause. #}
{% macro rules(model) -%}
  ttita_rules({{ ttita.relation_name(model) }})
{%- endmacro %}

{% macro relation_name(relation) -%}
  {{ ttita.constant(relation if relation is string else relation.render()) }}
{%- endmacro %}

{% macro named(options) -%}
  {% for name, value in options.items() %}, {{ adapter.quote(name) }} := {{ ttita.constant(value) }}{% endfor %}
{%- endmacro %}

{% macro constant(value) -%}
  {%- if value is none -%} null
  {%- elif value is string -%} '{{ value | replace("'", "''") }}'
  {%- elif value is mapping -%}
    { {% for key, item in value.items() %}{{ ttita.constant(key) }}: {{ ttita.constant(item) }}, {% endfor %} }
  {%- elif value is iterable -%}
    [{% for item in value %}{{ ttita.constant(item) }}, {% endfor %}]
  {%- else -%} {{ value }}
  {%- endif -%}
{%- endmacro %}
