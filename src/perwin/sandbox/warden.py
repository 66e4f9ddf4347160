"""The parent of a confined command: starts it, reports how it ended, and leaves no descendant alive.

This file is run as a script, twice a trial, so it imports only what is built into the interpreter.
Its one argument is a socket. It reads the request from it and writes the wait status back. When the other
end closes, because time is up or because the runner died, the command is killed.
"""

import _signal  # type: ignore[import-not-found]
import _thread
import marshal
import os
import sys

_PR_SET_CHILD_SUBREAPER = 36


def main(line: int) -> None:
    os.set_inheritable(line, False)
    # Without a handler, the first process of a PID namespace cannot be signalled from inside it.
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    with open(line, "rb", closefd=False) as stream:
        argv, env, port = marshal.load(stream)
    first = os.getpid() == 1
    if port:
        _hand_over_listener(line, port)
    if not first and sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    os.environ["PATH"] = env["PATH"]
    try:
        ignored_by_python = (_signal.SIGPIPE, _signal.SIGXFSZ)
        # The session is new already, and conda's builds of Python have no `setsid` here.
        child = os.posix_spawnp(argv[0], argv, env, setpgroup=0, setsigdef=ignored_by_python)
    except OSError as error:
        missing = isinstance(error, FileNotFoundError)
        print(f"{argv[0]}: {'command not found' if missing else error.strerror}", file=sys.stderr)
        os.write(line, b"%d" % ((127 if missing else 126) << 8))
        return
    _thread.start_new_thread(_kill_on_hangup, (line, child))
    while (ended := os.wait())[0] != child:
        pass
    if not first:  # Otherwise the kernel ends them all when this process exits.
        _kill(-child)
        _kill_orphans()
    os.write(line, b"%d" % ended[1])


def _hand_over_listener(line: int, port: int) -> None:
    """Listen inside this network namespace, and let the runner, which is outside it, do the accepting."""
    import _socket

    listener, channel = _socket.socket(), _socket.socket(fileno=os.dup(line))
    listener.bind(("127.0.0.1", port))
    listener.listen(128)
    descriptor = listener.fileno().to_bytes(4, sys.byteorder)
    channel.sendmsg([b" "], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptor)])
    listener.close()
    channel.close()


def _kill_on_hangup(line: int, child: int) -> None:
    try:
        os.read(line, 1)
    finally:
        _kill(child)


def _kill(pid: int) -> bool:
    try:
        os.kill(pid, _signal.SIGKILL)
    except OSError:
        return False
    return True


def _kill_orphans() -> None:
    """Kill adopted children, and then theirs, until none is left that can be killed."""
    try:
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                killed = [pid for pid in os.listdir("/proc") if _is_child(pid) and _kill(int(pid))]
                if not killed:
                    return
                for pid in killed:
                    os.waitpid(int(pid), 0)
    except ChildProcessError:
        return


def _is_child(pid: str) -> bool:
    try:
        with open(f"/proc/{int(pid)}/stat", "rb") as stat:
            return int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid()
    except (OSError, ValueError, IndexError):
        return False


if __name__ == "__main__":
    try:
        main(int(sys.argv[1]))
    except BrokenPipeError:
        sys.exit(1)
    os._exit(0)
