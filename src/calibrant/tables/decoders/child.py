"""The child process: run the script that is named, and send what it yields to the parent."""

import pickle
import runpy
import sys

if __name__ == "__main__":
    end: Exception = StopIteration()
    try:
        decode = runpy.run_path(sys.argv[1])["decode"]
        for value in decode(*pickle.load(sys.stdin.buffer)):
            sys.stdout.buffer.write(pickle.dumps(value))
    except BaseException as error:  # A panic in Rust is no `Exception`.
        end = ValueError(str(error).partition("\n")[0][:200] or "it is damaged")
    sys.stdout.buffer.write(pickle.dumps(end))
