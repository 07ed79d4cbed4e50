"""Values that look as if they meant 'missing'. They are pointed out, and never treated so unasked."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TEXT_CODES = ("", "-", "--", "?", "n/a", "na", "nan", "none", "null", "missing", "unknown", "#n/a")
USUAL_NUMBER_CODES = (-1, -9, -99, -999, -9999, 99, 999, 9999, 99999, 999999)
# Such as -8, -200, -99.9, 888 and 9997. These are suspected only if they repeat.
OTHER_NUMBER_CODE = re.compile(
    r"-[7-9]|-[1-9]0+|-?(?:9{2,}(?:\.9+)?|9+[678]|8{2,}|7{2,})|-?(?:3276[78]|214748364[78])|65535"
)
MIN_REPEATS = 3
EXTREMES = 3  # how many values at each end may be codes


def suspected_texts(known: pa.Array) -> list[str]:
    values = pc.unique(known.drop_null())
    is_code = pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(values)), pa.array(TEXT_CODES, values.type))
    return sorted(values.filter(is_code).to_pylist())


def suspected_numbers(numbers: np.ndarray) -> list[str]:
    """Those that are written like a code and lie far outside the rest."""
    distinct, counts = np.unique(numbers, return_counts=True)
    is_code = np.isin(distinct, USUAL_NUMBER_CODES)
    places = np.arange(len(distinct))
    for place in {*places[:EXTREMES], *places[-EXTREMES:]}:
        if counts[place] >= MIN_REPEATS and OTHER_NUMBER_CODE.fullmatch(_written(distinct[place])):
            is_code[place] = True
    while not is_code.all():
        rest = distinct[~is_code]
        is_far = (distinct / 2 < min(rest[0], 0)) | (distinct / 1.5 > max(rest[-1], 0))
        if is_far[is_code].all():
            return [_written(code) for code in distinct[is_code]]
        is_code &= is_far  # those that are near widen the range of the rest
    return []


def _written(number: float) -> str:
    return f"{number:.10g}"
