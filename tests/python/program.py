"""Runs the `supple` program, which must be on the PATH."""

import subprocess


def supple(*arguments, status=0, **options):
    command = ["supple", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", **options)
    assert result.returncode == status, result.stderr
    return result
