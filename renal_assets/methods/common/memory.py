"""Give freed memory back, so that a long run's peak is that of its largest step."""

import ctypes
import sys


def release_memory() -> None:
    """glibc keeps what each thread has freed, and the next step's threads cannot use it."""
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "malloc_trim"):
        library.malloc_trim(0)
