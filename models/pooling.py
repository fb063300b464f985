"""From a vector per token to a vector per text."""

from typing import Any

from protocall.domain.views import Pooling


def pool(states: Any, mask: Any, pooling: Pooling) -> Any:
    """Take NumPy arrays or torch tensors, padded on the right. The result's scale is arbitrary."""
    if pooling == "cls":
        return states[:, 0]
    if pooling == "last":
        return states[
            list(range(len(states))), [int(length) - 1 for length in mask.sum(1).tolist()]
        ]
    return (states * mask[:, :, None]).sum(1)
