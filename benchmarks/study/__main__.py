"""Run live studies on simulated promotions and users, and put them through kills, races and a full disk."""

from benchmarks.command import parse_options, run_sections
from benchmarks.environment import environment_line
from benchmarks.study import budget, durability, false_alarms, messages, promotions, regret, scale

SECTIONS = {
    "promotions": promotions,
    "regret": regret,
    "users": messages,
    "budget": budget,
    "false-alarms": false_alarms,
    "scale": scale,
    "durability": durability,
}


def main() -> None:
    options = parse_options("study", __doc__, SECTIONS)
    list(run_sections(options, SECTIONS, lambda section: section.measure(options.quick), environment_line()))


if __name__ == "__main__":
    main()
