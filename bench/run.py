"""Times Supple beside its peers on changing shapes. docs/performance.md has the method."""

import argparse
import contextlib
import json
import os
import statistics
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from engines import ENGINES, THROUGH_DYNAMO, Setup
from exports import onnx_file
from worker import EngineError, Worker
from workloads import WORKLOADS


@dataclass
class Result:
    """Times are in milliseconds a request. With a problem, they do not count."""

    problem: str | None = None
    compile_seconds: float | None = None
    first_pass: float | None = None
    cold_seconds: float | None = None
    """From the start of compilation to the end of the stream, and so with any recompilation."""
    rounds: list[float] = field(default_factory=list)
    median: float | None = None


def _as_tuple(result: Any) -> tuple[torch.Tensor, ...]:
    return result if isinstance(result, tuple) else (result,)


def measure(name: str, engines: list[str], options: argparse.Namespace) -> dict[str, Result]:
    workload = WORKLOADS[name]()
    stream = workload.stream(options.seed)
    want = [_as_tuple(workload.model(*request)) for request in stream]
    example, *arrays = [[t.numpy() for t in request] for request in [workload.example, *stream]]
    results = {engine: Result() for engine in engines}
    setup = Setup(name, Path(), options.threads, options.device)
    on_onnx = [engine for engine in engines if not ENGINES[engine].takes_tensors]
    try:
        setup.onnx_file = onnx_file(name, workload) if on_onnx else Path()
    except torch.onnx.OnnxExporterError as error:
        results |= {engine: Result(f"not exported: {error}") for engine in on_onnx}

    with contextlib.ExitStack() as cleanup:
        workers = {}
        for engine, result in results.items():
            if result.problem:
                continue
            worker = cleanup.enter_context(contextlib.closing(Worker(engine)))
            try:
                result.compile_seconds, first_pass, outputs = worker.start(setup, example, arrays)
            except EngineError as error:
                result.problem = f"refused: {error}"
                continue
            result.first_pass = first_pass * 1e3
            result.cold_seconds = result.compile_seconds + first_pass * len(stream)
            if workload.agrees([tuple(map(torch.from_numpy, each)) for each in outputs], want):
                workers[engine] = worker
            else:
                result.problem = "wrong: it does not agree with eager PyTorch"
        for _ in range(options.rounds):
            for engine, worker in workers.items():
                results[engine].rounds.append(worker.time_round() * 1e3)
    for result in results.values():
        result.median = statistics.median(result.rounds) if result.rounds else None
    return results


def speedups(results: dict[str, Result]) -> dict[str, float]:
    """Each of Supple's doors against the fastest peer."""
    times = {engine: result.median for engine, result in results.items() if result.median}
    peers = [time for engine, time in times.items() if ENGINES[engine].is_peer]
    return {
        engine: min(peers) / time
        for engine, time in times.items()
        if peers and not ENGINES[engine].is_peer
    }


def print_tables(everything: dict[str, dict[str, Result]], engines: list[str]) -> None:
    def row(label: str, cells: list[str]) -> None:
        print(f"{label:<28}" + "".join(f"{cell:>16}" for cell in cells))

    for title, attribute in [
        ("compile, seconds", "compile_seconds"),
        ("to the stream's end, seconds", "cold_seconds"),
        ("first pass, ms a request", "first_pass"),
        ("steady, ms a request", "median"),
    ]:
        row(title, engines)
        for name, results in everything.items():
            row(
                name,
                [
                    r.problem.partition(":")[0] if r.problem else f"{getattr(r, attribute):.4g}"
                    for r in results.values()
                ],
            )
        print()

    doors = [engine for engine in engines if not ENGINES[engine].is_peer]
    ratios = {name: speedups(results) for name, results in everything.items()}
    row("speed over the best peer", doors)
    for name, ratio in ratios.items():
        row(name, [f"{ratio[door]:.2f}x" if door in ratio else "-" for door in doors])
    columns = [[ratio[door] for ratio in ratios.values() if door in ratio] for door in doors]
    row(
        "geometric mean of these",
        [f"{statistics.geometric_mean(c):.2f}x" if c else "-" for c in columns],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"by default all of: {', '.join(WORKLOADS)}")
    parser.add_argument("--seed", type=int, default=0, help="chooses the shapes of the requests")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--inductor", action="store_true", help="also time torch.compile's default")
    parser.add_argument(
        "--torch-compile", action="store_true", help="time only eager and torch.compile's back ends"
    )
    parser.add_argument("--json", type=Path, help="write the JSON here, instead of printing it")
    options = parser.parse_args()
    names = " ".join(options.workloads).replace(",", " ").split() or list(WORKLOADS)
    if unknown := [name for name in names if name not in WORKLOADS]:
        parser.error(f"there is no workload {unknown[0]}; choose from {', '.join(WORKLOADS)}")
    if options.rounds < 1:
        parser.error("there must be at least one round")

    # This process only makes the expected results, and its idle threads must not spin.
    torch.set_num_threads(1)
    engines = [engine for engine in ENGINES if engine not in THROUGH_DYNAMO]
    if options.torch_compile:
        engines = ["supple", "eager", *THROUGH_DYNAMO]
    elif options.inductor:
        engines.append("inductor")
    if options.device == "cuda":
        engines = [engine for engine in engines if ENGINES[engine].takes_tensors]
    everything = {}
    for name in names:
        print(f"timing {name}", file=sys.stderr)
        everything[name] = measure(name, engines, options)
    print_tables(everything, engines)
    report = {
        "seed": options.seed,
        "threads": options.threads,
        "device": options.device,
        "workloads": {
            name: {
                "speedup": speedups(results),
                "engines": {e: asdict(r) for e, r in results.items()},
            }
            for name, results in everything.items()
        },
    }
    if options.json:
        options.json.write_text(json.dumps(report, indent=2) + "\n")
    else:
        print(f"\n{json.dumps(report)}")


if __name__ == "__main__":
    main()
