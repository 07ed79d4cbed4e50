"""Kinds of column, and the codecs between Arrow arrays and the network's tensors."""
