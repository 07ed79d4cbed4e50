select review_id, body, wood, thing, recommended, price, nullif(trim(title), '') as title
from {{ source('shop', 'reviews') }}
