"""The values that a state holds, in a form that JSON and `torch.load` give back unchanged.

This is a stored format: the codec's outline, with each buffer in it as base64, and these kinds:

runs        a long list, as pieces that are each a list of outlines, or that as JSON text
object      a copy of what is not plain data, so a state that has one needs pickle
subclass    such a copy beside some bytes, for an object that JSON would take and change
exception   the class, `args` and attributes of one that can't be copied

Both directions copy.
"""

import base64
import copy
import json
from typing import Any

from cachecore._codec.exceptions import rebuild_exception
from cachecore._codec.outline import Buffer, Decoder, Encoder

_PLAIN = (type(None), bool, int, str)
# JSON takes a subclass of these, and gives back its base. So it gets bytes too, which it refuses.
_BASES_IN_JSON = (int, float, str, list, tuple, dict)
_NOT_JSON = b"needs pickle"

_RUNS = 64  # A long list is packed in at least so many, to need little memory beyond the result.
_MAX_RUN = 256


def pack(value: Any) -> Any:
    return _Packer().encode(value)


def unpack(packed: Any) -> Any:
    """Raises DataLossError if it is malformed."""
    unpacker = _Unpacker()
    return unpacker.checked(unpacker.decode, packed)


class _Packer(Encoder):
    def put_buffer(self, buffer: Buffer) -> str:
        return base64.b64encode(buffer).decode("ascii")

    def encode_other(self, value: Any) -> dict[str, Any]:
        if isinstance(value, BaseException) and not _copies_faithfully(value):
            return {"exception": [{"object": type(value)}, pack(value.args), pack(vars(value))]}
        if isinstance(value, _BASES_IN_JSON):
            return {"subclass": {"object": [copy.deepcopy(value), _NOT_JSON]}}
        return {"object": copy.deepcopy(value)}

    def encode_list(self, items: list[Any]) -> Any:
        """The outline of a small value takes several times its memory, so runs become JSON text."""
        encode_all = super().encode_list
        if len(items) < _RUNS or all(type(item) in _PLAIN for item in items):
            return encode_all(items)
        size = min(len(items) // _RUNS, _MAX_RUN)
        runs = (items[at : at + size] for at in range(0, len(items), size))
        return {"runs": [_as_json(encode_all(run)) for run in runs]}


class _Unpacker(Decoder):
    def get_buffer(self, reference: str) -> bytes:
        return base64.b64decode(reference)

    def decode_other(self, kind: str, content: Any) -> Any:
        match kind:
            case "runs":
                runs = (json.loads(run) if type(run) is str else run for run in content)
                return [item for run in runs for item in self.decode_list(run)]
            case "object":
                return self.call_hook(copy.deepcopy, content)
            case "subclass":
                return self.decode(content)[0]
            case "exception":
                return rebuild_exception(*self.decode_list(content))
        raise ValueError(f"{kind!r} is no kind of value")


def _as_json(packed: list[Any]) -> str | list[Any]:
    """The list stays as it is if it has objects, or text that would take more memory as JSON."""
    if _has_objects(packed):
        return packed
    text = json.dumps(packed, ensure_ascii=False, separators=(",", ":"))
    return text if text.isascii() else packed


def _has_objects(packed: Any) -> bool:
    if isinstance(packed, dict):
        return "object" in packed or any(map(_has_objects, packed.values()))
    return isinstance(packed, list) and any(map(_has_objects, packed))


def _copies_faithfully(error: BaseException) -> bool:
    try:
        return str(copy.copy(error)) == str(error)
    except Exception:
        return False
