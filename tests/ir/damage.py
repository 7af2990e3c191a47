"""Strategies that damage a good file, and the one thing that a reader may do about it."""

import copy
import re

from hypothesis import strategies as st

import irtest

BYTES = st.sampled_from([0, 1, 2, 0x0A, 0x22, 0x7F, 0x80, 0xFF]) | st.integers(0, 255)
NUMBERS = [0, 1, -1, 2, 3, 7, 64, -5, 2**31, 2**62, -(2**63)]
SCALARS = st.sampled_from(
    [
        *NUMBERS,
        *(None, True, 0.5, 1e300, 10**400, float("nan"), float("inf")),
        *("", " ", "x", "1", "float32", "string", "any", "int4", "F32", "é\0", "\ud800"),
        *("{", "{model", "{name}", "*", "**", "a**b", "[", "/", "..", "'", "n" * 300),
    ]
)
KEYS = st.sampled_from(["", "x", "data", "dtype", "shape", "name"])
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3)
)


@st.composite
def damaged_bytes(draw, data, places=None):
    """Some bytes are changed, dropped or added, or the end is cut off."""
    data = bytearray(data)
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.sampled_from(places or range(len(data) or 1)))
        length = draw(st.sampled_from([1, 1, 1, 1, 1, 0, 2, 8, len(data)]))
        added = draw(st.sampled_from([1, 1, 1, 1, 0, 2]))
        data[at : at + length] = draw(st.lists(BYTES, min_size=added, max_size=added))
    return bytes(data)


@st.composite
def damaged_text(draw, text):
    """Some tokens give way to others of the same text, or to odd ones."""
    tokens = re.findall(r'"[^"\n]*"|\w+|\s+|.', text)
    odd = [*map(str, NUMBERS), "", "9" * 30, "1e999", "nan", '""', "\\", "é", "\0", *"()[]{}<>,=@"]
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.sampled_from(range(len(tokens))))
        tokens[at] = draw(st.sampled_from(tokens) | st.sampled_from(odd))
    return "".join(tokens)


@st.composite
def damaged_value(draw, value, keys=KEYS):
    """One part of nested lists and dicts is replaced, dropped or added."""
    root = [copy.deepcopy(value)]
    places, pending = [], [root]
    while pending:
        holder = pending.pop()
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            places.append((holder, key))
            pending += [holder[key]] if isinstance(holder[key], list | dict) else []
    holder, key = places[draw(st.integers(0, len(places) - 1))]
    action = draw(st.sampled_from(["replace", "replace", "drop", "add"]))
    if action == "drop" and holder is not root:
        del holder[key]
    else:
        is_added = action == "add" and isinstance(holder, dict)
        holder[draw(keys) if is_added else key] = draw(SCALARS | VALUES)
    return root[0]


def read_or_refused(read, path, data):
    """What `read` makes of a file with these contents; `None` if it raises our error."""
    path.write_bytes(data.encode(errors="surrogatepass") if isinstance(data, str) else data)
    try:
        return read(path)
    except irtest.Error as error:
        assert path.name in str(error)
        return None
