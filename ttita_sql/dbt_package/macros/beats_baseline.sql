{# Fails for each target of a training node whose held-out score is not better than its baseline's by `margin`, a share.
   The baseline is the best simple method, which the model may itself have chosen, so at a margin of 0 a tie passes. #}
{% test beats_baseline(model, margin=0) %}
  select target, metric, score, baseline, baseline_score
  from {{ model }}
  where not case
    when metric = 'rmse' then score <= baseline_score * (1 - {{ margin }})
    else score >= baseline_score * (1 + {{ margin }})
  end
{% endtest %}
