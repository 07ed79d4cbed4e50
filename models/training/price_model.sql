{{ ttita.train(ref('stg_reviews'), target='price', features=['wood', 'thing']) }}
