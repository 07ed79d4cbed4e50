"""The transformer: one network that predicts every kind of target from the rest of its row."""
