{{ ttita.train(ref('stg_reviews'), target='title') }}
