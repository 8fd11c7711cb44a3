"""The JSON that arguments, results and checkpoints travel in, and its limits."""

import json
import os
from itertools import accumulate
from json.encoder import c_make_encoder  # type: ignore[attr-defined]
from json.encoder import encode_basestring_ascii as _quote
from typing import Any, NoReturn

from qdaemon.model.values import Invalid

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 100
# A stored result, or step value, starts with this if it was made from typed values. It is still
# JSON, so it passes unchanged through all that stores, relays or shows it.
TYPED = " "
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
_NEARLY_JSON = {"True", "False", "None", "NaN", "Infinity", "-Infinity"}
_NOT_MARKS = bytes(set(range(256)) - set(b'[]{}"'))
_AS_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # As signed bytes, 1 and -1.


class TooLarge(Invalid):
    pass


def _no_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


_refuse = json.JSONEncoder().default
_decoder = json.JSONDecoder(parse_constant=_no_constant)
decode_at = _decoder.raw_decode  # One value from a place in a text, and where it ends.


def dumps(value: object) -> str:
    """Compact, and in ASCII: whatever a string holds, every database and pipe can carry it."""
    # This is what `json.dumps` comes to. For a small value, its way there takes most of the time.
    encoder = c_make_encoder({}, _refuse, _quote, None, ":", ",", False, False, False)
    return "".join(encoder(value, 0))


def encode(value: object) -> str:
    """JSON within the limits. Raises TypeError or ValueError for what does not fit."""
    try:
        text = dumps(value)
    except RecursionError:
        raise Invalid(_TOO_DEEP) from None
    if len(text) > 2 * MAX_DEPTH:
        # Count what the user would count, not our escapes.
        if len(text) > MAX_BYTES and (size := _utf8_size(value, text)) > MAX_BYTES:
            raise TooLarge(f"{size:,} bytes of JSON is over the limit of {MAX_BYTES:,}")
        if text.count("[") + text.count("{") > MAX_DEPTH and _depth(text) > MAX_DEPTH:
            raise Invalid(_TOO_DEEP)
    return text


def decode(data: bytes) -> Any:
    """Parse JSON that came from outside."""
    try:
        return _decoder.decode(text_of(data))
    except (RecursionError, ValueError) as error:
        raise not_json(error) from None


def json_or_text(typed: str) -> Any:
    """A value that a person typed. What looks like an attempt at JSON is not passed off as text."""
    try:
        return decode(os.fsencode(typed))
    except Invalid as error:
        if typed in _NEARLY_JSON or typed.lstrip().startswith(("{", "[", '"')):
            advice = """If it is meant as a string, write it as '"..."'."""
            raise Invalid(f"{error}. {advice}") from None
        return typed


def text_of(data: bytes) -> str:
    return data.removeprefix(b"\xef\xbb\xbf").decode()  # "utf-8-sig" is written in Python.


def not_json(error: RecursionError | ValueError) -> Invalid:
    """What to tell the sender, of an error of the parser's."""
    return Invalid(_TOO_DEEP if isinstance(error, RecursionError) else f"not valid JSON: {error}")


def _utf8_size(value: object, text: str) -> int:
    if "\\u" not in text:
        return len(text)
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return len(text.encode(errors="replace"))


def _depth(text: str) -> int:
    """Of a list or a table. The text is searched ten times faster than the value can be walked."""
    unescaped = text.encode().replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = unescaped.translate(_AS_STEPS, _NOT_MARKS)
    steps = b"".join(marks.split(b'"')[::2])  # Those outside strings.
    above_innermost = memoryview(steps.replace(b"\x01\xff", b"")).cast("b")
    return 1 + max(accumulate(above_innermost), default=0)


def checked_json(sent: object) -> str:
    """Text that is said to come from `encode`. Raises ValueError."""
    if not (isinstance(sent, str) and sent.isascii()):
        raise ValueError("not JSON text")
    json.loads(sent, parse_constant=int)  # Which refuses NaN and Infinity.
    return sent
