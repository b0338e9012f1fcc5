"""Brings up the loopback of a new network namespace, and becomes the command in the arguments."""

import fcntl
import os
import socket
import struct
import sys

assert [name for _, name in socket.if_nameindex()] == ["lo"]
set_flags, up = 0x8914, 0x1
with socket.socket() as handle:
    fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))
os.execvp(sys.argv[1], sys.argv[1:])
