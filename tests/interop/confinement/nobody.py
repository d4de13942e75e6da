"""Usage: nobody.py CALLS PROGRAM [ARGUMENT]...

Runs a program as `nobody`. The system calls in CALLS fail for it, as where a policy forbids them.
"""

import ctypes
import os
import platform
import signal
import struct
import sys

NOBODY = 65534
CALLS = {"x86_64": {"unshare": 272, "pidfd_getfd": 438}, "aarch64": {"unshare": 97, "pidfd_getfd": 438}}
LOAD, IF_EQUAL, RETURN, EPERM, ALLOW = 0x20, 0x15, 0x06, 0x50001, 0x7FFF0000
PR_SET_SECCOMP, FILTER = 22, 2

steps = [(LOAD, 0, 0, 0)]
for name in sys.argv[1].split():
    steps += [(IF_EQUAL, 0, 1, CALLS[platform.machine()][name]), (RETURN, 0, 0, EPERM)]
steps.append((RETURN, 0, 0, ALLOW))
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
assert ctypes.CDLL(None).prctl(PR_SET_SECCOMP, FILTER, struct.pack("HP", len(steps), ctypes.addressof(code))) == 0
os.setgroups([])
os.setgid(NOBODY)
os.setuid(NOBODY)
# Python ignores these, and the program would inherit that.
for ignored in [signal.SIGPIPE, signal.SIGXFSZ]:
    signal.signal(ignored, signal.SIG_DFL)
os.execv(sys.argv[2], sys.argv[2:])
