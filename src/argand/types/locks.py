"""The lock under which code is planned, compiled and loaded."""

import os
import threading

compiling = threading.RLock()
"""One for the process, as LLVM takes one thread at a time. A fork waits for it, so that the child inherits
neither half a plan nor a lock, ours or LLVM's, that is held by a thread that it does not have."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=compiling.acquire, after_in_parent=compiling.release, after_in_child=compiling.release
    )
