"""The base class of everything that is stored inside a model."""

import msgspec


class Stored(msgspec.Struct, dict=True, forbid_unknown_fields=True):
    """A record whose fields hold JSON values, NumPy arrays, Arrow arrays or other such records.

    `store/` writes the arrays as safetensors and the rest as JSON, so loading a model runs no code.
    A `cached_property` is not stored. The members of a union each need a `tag`.
    """
