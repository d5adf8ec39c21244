"""Tunes the C allocator for a program that frees and takes the same large buffers at every step."""

import ctypes
import functools
import mmap
import platform

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # From glibc's malloc.h.
_HUGE_BYTES = 4 << 30  # Of address space; it takes no memory until it is used.


@functools.cache
def keep_freed_memory() -> None:
    """Stops glibc from returning buffers to the system, only to fault them in again.

    It must come before other threads start: one that has an arena of its own, or shares one, maps
    anything over 64 MiB afresh.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    for option, value in ((_TRIM_THRESHOLD, -1), (_MMAP_MAX, 0), (_ARENA_MAX, 1)):
        libc.mallopt(option, value)
    # Grows the heap and asks for huge pages there. Later buffers are cut from that stretch.
    libc.valloc.restype, size = ctypes.c_void_p, ctypes.c_size_t(_HUGE_BYTES)
    if stretch := ctypes.c_void_p(libc.valloc(size)):
        libc.madvise(stretch, size, mmap.MADV_HUGEPAGE)
        libc.free(stretch)
