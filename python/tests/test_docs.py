"""Runs the examples in the Python page, in an empty folder.

A block opened with `file=NAME` is written there, other `python` blocks are run as one script,
and a `sh` block that starts with `pytest` is run and must pass.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/python.md"
BLOCK = re.compile(r"^```(\w+)(?: file=(\S+))?\n(.*?)^```$", re.M | re.S)


def test_the_examples_run(bubblewrap, tmp_path, monkeypatch):
    # Or the inner pytest would set about deleting the folders of earlier runs.
    monkeypatch.setenv("PYTEST_ADDOPTS", "--basetemp=tmp")
    script, commands = "", []
    for language, name, text in BLOCK.findall(PAGE.read_text("utf-8")):
        if name:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, "utf-8")
        elif language == "python":
            script += text
        elif language == "sh" and text.startswith("pytest"):
            commands += [["-m", *shlex.split(line, comments=True)] for line in text.splitlines()]
    commands += [["-c", script]] if script else []
    assert commands
    for command in commands:
        subprocess.run([sys.executable, "-W", "error", *command], cwd=tmp_path, check=True)
