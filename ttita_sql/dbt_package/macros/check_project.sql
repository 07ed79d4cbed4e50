{# Models may also call the SQL functions directly. Before a run, this catches the two ways in which that fails silently. #}
{% macro check_project() %}
  {% if execute %}
    {% set code = {} %}
    {% for id, node in graph.nodes.items() if node.resource_type == 'model' %}
      {% do code.update({id: modules.re.sub('(?s)--[^\n]*|/\\*.*?\\*/|\\{#.*?#\\}', '', node.raw_code) | lower}) %}
    {% endfor %}

    {% set trainers = [] %}
    {% for id, text in code.items() %}
      {% set config = graph.nodes[id].config %}
      {% if modules.re.search('ttita[._]train\\s*\\(', text ~ config.get('pre-hook') ~ config.get('post-hook')) %}
        {% do trainers.append(id) %}
      {% endif %}
      {% if modules.re.search('ttita_train\\s*\\(', text) and config.materialized in ('view', 'ephemeral') %}
        {{ exceptions.raise_compiler_error(graph.nodes[id].name ~ " calls ttita_train but is materialized as " ~ config.materialized ~ ", which trains nothing. Use ttita.train(...), or make it a table.") }}
      {% endif %}
    {% endfor %}

    {% for id, text in code.items() if trainers and modules.re.search('ttita_impute\\s*\\(', text) %}
      {% set upstream = [id] %}
      {% for seen in upstream %}
        {% for parent in graph.nodes.get(seen, {}).get('depends_on', {}).get('nodes', []) if parent not in upstream %}
          {% do upstream.append(parent) %}
        {% endfor %}
      {% endfor %}
      {% if not (upstream | select('in', trainers) | list or graph.nodes[id].config.meta.get('ttita_trained_elsewhere')) %}
        {{ exceptions.raise_compiler_error(graph.nodes[id].name ~ " calls ttita_impute but depends on no training node, so it could run first. Use ttita.impute(source, ref('your_model')), or set meta: {ttita_trained_elsewhere: true}.") }}
      {% endif %}
    {% endfor %}
  {% endif %}
{% endmacro %}
