"""Benchmark the policies and the estimator. Policies have their defaults unless a table says otherwise."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.command import parse_options, run_sections
from benchmarks.environment import environment_line
from benchmarks.learning import (
    baselines,
    change,
    coverage,
    family,
    feedback,
    few_rounds,
    literature,
    regret,
    robustness,
    speed,
)
from benchmarks.learning.grid import Bench

SECTIONS = {
    "few-rounds": few_rounds,
    "change": change,
    "regret": regret,
    "family": family,
    "literature": literature,
    "robustness": robustness,
    "estimation": coverage,
    "feedback": feedback,
    "baselines": baselines,
    "speed": speed,
}


def main() -> None:
    options = parse_options("learning", __doc__, SECTIONS)
    spawn = multiprocessing.get_context("spawn")
    # The runs are not kept, since the library may change between two measurements while its version does not.
    with ProcessPoolExecutor(mp_context=spawn) as executor, TemporaryDirectory() as folder:
        bench = Bench(executor, Path(folder), options.quick)
        preface = (
            f"{environment_line()} Systems are simulated, and each mean is over {len(bench.seeds)} seeds."
        )
        list(run_sections(options, SECTIONS, lambda section: section.measure(bench), preface))


if __name__ == "__main__":
    main()
