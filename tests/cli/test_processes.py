"""What needs a real process: pipes, terminals and signals."""

import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import graphrt as rt
from graphrt import ops

ROOT = Path(__file__).parents[2]


def start(command, *arguments, stdout=subprocess.PIPE, **environment):
    line = [sys.executable, "-m", f"graphrt.cli.{command}", *arguments]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **environment}
    return subprocess.Popen(line, stdout=stdout, stderr=subprocess.PIPE, env=environment)


def test_an_error_has_no_traceback():
    process = start("run", "absent.pb")
    out, err = process.communicate(timeout=60)
    assert (process.returncode, out) == (1, b"")
    assert err.startswith(b"graph-run: NotFoundError") and b"Traceback" not in err


def test_a_closed_pipe_is_quiet(saved):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [2])
        for index in range(1000):
            x = ops.Sin(x, name=f"{'long' * 30}{index}")
    with start("dump", saved(graph), "--format", "text") as process:
        assert process.stdout.readline() == b"graph {\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_ctrl_c_is_quiet(loop):
    os.mkfifo("x.npy")
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # it may be ignored
    process = start("run", loop, "--feed", "x=x.npy")
    signal.signal(signal.SIGINT, inherited)
    with open("x.npy", "wb"):  # this returns once the command is waiting for the file
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60) == (b"", b"")
    assert process.returncode == 130


@pytest.mark.parametrize("command", ["dump", "run"])
def test_ctrl_c_is_quiet_while_graphrt_is_imported(command):
    script = f"""if True:
        import signal, sys, _graphrt_commands
        def press(event, details):
            if event == "import" and details[0] == "numpy":
                signal.raise_signal(signal.SIGINT)
        sys.addaudithook(press)
        _graphrt_commands.{command}()
    """
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (-signal.SIGINT, b"")


def test_a_terminal_gets_colour(dense):
    ours, theirs = pty.openpty()
    start("dump", dense, stdout=theirs, TERM="xterm", NO_COLOR="").communicate(timeout=60)
    shown = os.read(ours, 100)
    os.close(ours)
    os.close(theirs)
    assert shown.startswith(b"\x1b[2mModel")
