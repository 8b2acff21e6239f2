"""One engine on one workload, in a process that is stopped whenever another is being timed."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from typing import IO, Any

from engines import ENGINES, Runner, Setup

# These keep glibc from returning memory between calls. Supple must do without them.
PEER_ENVIRONMENT = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 34)}
LEAST_ROUND_SECONDS = 0.3
ROUND = "round"


class EngineError(Exception):
    """The engine refused the workload, or its process ended."""


class Worker:
    def __init__(self, engine: str) -> None:
        # An earlier run's kernels must not shorten Inductor's compilation.
        self._cache = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        environment = dict(os.environ, TORCHINDUCTOR_CACHE_DIR=self._cache.name)
        if ENGINES[engine].is_peer:
            environment |= PEER_ENVIRONMENT
        self._process = subprocess.Popen(
            [sys.executable, __file__, engine],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
        )

    def start(
        self, setup: Setup, example: Any, stream: list[Any]
    ) -> tuple[float, float, list[Any]]:
        """Returns the seconds to compile, the first pass's seconds a request, and its outputs."""
        compile_seconds, first_pass, outputs = self._ask((setup, example, stream))
        return compile_seconds, first_pass, outputs

    def time_round(self) -> float:
        """Seconds a request, over whole passes of the stream."""
        return float(self._ask(ROUND))

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._cache.cleanup()

    def _ask(self, request: Any) -> Any:
        assert self._process.stdin and self._process.stdout
        self._process.send_signal(signal.SIGCONT)
        try:
            _send(self._process.stdin, request)
            answer = pickle.load(self._process.stdout)
        except (EOFError, BrokenPipeError):
            raise EngineError("its process ended") from None
        self._process.send_signal(signal.SIGSTOP)
        if isinstance(answer, str):
            raise EngineError(answer)
        return answer


def _send(pipe: IO[bytes], message: Any) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _as_arrays(result: Any) -> list[Any]:
    results = result if isinstance(result, (tuple, list)) else [result]
    return [item.cpu().numpy() if hasattr(item, "numpy") else item for item in results]


def _waiting_for_the_gpu(run: Runner) -> Runner:
    import torch

    wait = torch.cuda.current_stream().synchronize

    def request(*inputs: Any) -> Any:
        result = run(*inputs)
        wait()
        return result

    return request


def _serve(engine_name: str, answers: IO[bytes]) -> None:
    engine = ENGINES[engine_name]
    setup, example, stream = pickle.load(sys.stdin.buffer)
    compile_model = engine.prepare(setup)
    if engine.takes_tensors:
        import torch

        example, *stream = [
            [torch.from_numpy(a).to(setup.device) for a in request]
            for request in [example, *stream]
        ]

    start = time.perf_counter()
    run = compile_model()
    compile_seconds = time.perf_counter() - start
    if setup.device == "cuda":
        run = _waiting_for_the_gpu(run)
    run(*example)
    start = time.perf_counter()
    results = [run(*request) for request in stream]
    first_pass = (time.perf_counter() - start) / len(stream)
    _send(answers, (compile_seconds, first_pass, [_as_arrays(result) for result in results]))
    del results

    while pickle.load(sys.stdin.buffer) == ROUND:
        start, requests = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < LEAST_ROUND_SECONDS:
            for request in stream:
                run(*request)
            requests += len(stream)
        _send(answers, elapsed / requests)


if __name__ == "__main__":
    # Whatever an engine prints must not get into the answers.
    with os.fdopen(os.dup(1), "wb") as pipe:
        os.dup2(2, 1)
        try:
            _serve(sys.argv[1], pipe)
        except Exception as error:
            _send(pipe, f"{type(error).__name__}: {error}")
