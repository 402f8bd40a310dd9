"""Benchmark learning from tables: its cost, its promises on simulated logs, and its fit to public ones."""

from benchmarks.command import parse_options, run_sections
from benchmarks.environment import environment_line
from benchmarks.logs import advice, families, media, public, questions, scale, worlds

SECTIONS = {
    "scale": scale,
    "families": families,
    "media": media,
    "worlds": worlds,
    "questions": questions,
    "public": public,
    "advice": advice,
}


def main() -> None:
    options = parse_options("logs", __doc__, SECTIONS)
    list(run_sections(options, SECTIONS, lambda section: section.measure(options.quick), environment_line()))


if __name__ == "__main__":
    main()
