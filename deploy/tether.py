"""Run a command for as long as standard input stays open.

The stack holds the other end of that pipe, so its servers stop even if it dies by `kill -9`.
"""

import os
import subprocess
import sys
import threading

GRACE_SECONDS = 20


def stop_at_end_of_input(child: subprocess.Popen[bytes]) -> None:
    os.read(sys.stdin.fileno(), 1)
    child.terminate()
    try:
        child.wait(GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        child.kill()


if __name__ == "__main__":
    process = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
    threading.Thread(target=stop_at_end_of_input, args=[process], daemon=True).start()
    sys.exit(process.wait())
