"""A NumPy array as a field of a record: .npy in base64, never a pickle."""

import base64
import io
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator


def _unpack(value: Any) -> Any:
    if value is None or isinstance(value, np.ndarray):
        return value
    return np.load(io.BytesIO(base64.b64decode(value)), allow_pickle=False)


def _pack(array: Any) -> str:
    np.save(buffer := io.BytesIO(), array, allow_pickle=False)
    return base64.b64encode(buffer.getvalue()).decode()


Packed = Annotated[Any, PlainValidator(_unpack), PlainSerializer(_pack, when_used="unless-none")]
