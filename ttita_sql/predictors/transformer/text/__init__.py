"""Tokenizers, and the decoding that turns the network's token probabilities into texts."""
