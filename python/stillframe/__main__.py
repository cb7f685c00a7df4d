"""`python -m stillframe` runs the command, whether or not it is on PATH."""

import os
import signal
import sys

from stillframe import find_binary

if __name__ == "__main__":
    # Python ignores these, and a program that it starts would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(find_binary(), ["stillframe", *sys.argv[1:]])
