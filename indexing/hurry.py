"""Two process-wide settings that slow a batch, held off while any thread is in one."""

import gc
import threading
from contextlib import ExitStack
from functools import cache

from threadpoolctl import ThreadpoolController


class Hurry:
    """The garbage collector would walk the whole history, to find nothing among new answers.

    And after each product, BLAS's threads would spin on the cores that the encoder needs next.
    """

    def __init__(self) -> None:
        self._lock, self._inside, self._undo = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            self._inside += 1
            if self._inside == 1:
                self._undo.enter_context(_blas().limit(limits=1))
                if gc.isenabled():
                    gc.disable()
                    self._undo.callback(gc.enable)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._undo.close()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


HURRY = Hurry()
