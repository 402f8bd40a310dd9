"""A mistyped date is refused, and rounds that were never played can be taken back."""

import shutil

import pytest

import latent_bandits as lb
from latent_bandits.study.storage.ledger import ledger_of

WITH_AND_WITHOUT_UNITS = pytest.mark.parametrize("units", [{}, {"unit": "store", "units": ["York", "Hull"]}])


class Counting:
    """Always on, two rounds at a time. It remembers how many rounds it has seen."""

    def start(self, action_set, horizon=None, seed=0):
        return self

    def resume(self, action_set, past, horizon=None, seed=0):
        assert (past.checkpoint or {"seen": 0})["seen"] <= len(past.log)
        self.seen = len(past.log)
        return self

    def ask(self, max_rounds):
        return [[1.0]] * 2

    def checkpoint(self):
        return {"seen": self.seen}


@WITH_AND_WITHOUT_UNITS
@pytest.mark.parametrize(
    ("every", "usual", "year"), [("day", 60, 365), ("week", 8, 52), ("month", 2, 12), (None, 60, 2027)]
)
def test_skip_passes_over_an_outage_but_not_over_a_year(create, units, every, usual, year):
    study = create(start=every and "2027-01-01", every=every, policy="random", **units)
    study.ask(at=usual, skip=True)
    with pytest.raises(lb.InputError, match=f"--pause {year}"):
        study.ask(at=usual + 1 + year, skip=True, pause=year - 1)
    assert set(study.ask(at=usual + 1 + year, pause=year)["round"]) == {usual + 1 + year}


@WITH_AND_WITHOUT_UNITS
def test_a_study_that_was_sent_a_year_ahead_stands_where_it_stood(create, tmp_path, units):
    study = create(start="2027-01-04", policy="random", **units)
    study.ask(3)
    study.ask(4, at=3)
    twin = lb.Study(shutil.copy(study.path, tmp_path / "twin"))
    mistaken = study.ask(2, at="2028-01-11", pause=365)
    assert study.withdraw("2027-01-11") == len(mistaken)
    assert study.status() == twin.status()
    assert study.ask(4).equals(twin.ask(4))
    assert set(study.ask(at=7)["round"]) == {7}


@WITH_AND_WITHOUT_UNITS
def test_withdrawn_rounds_give_back_their_budget_and_leave_no_memory(create, units):
    study = create(actions=["promo"], totals={"promo": 6}, horizon=8, policy=Counting(), **units)
    study.ask(8)
    study.withdraw(1)
    study.ask(6, at=2, skip=True)
    assert (study.to_frame().promo == "on").sum() == 6 * len(units.get("units", [0]))


def test_a_fit_that_was_stored_for_a_withdrawn_round_is_not_used_when_that_comes(create):
    study = create(unit="store", units=["York"])
    study.ask()
    study.tell(0, 1, units="York")
    study.ask(at=5, skip=True)
    study.withdraw(1)
    study.tell(1, 1, units="York", available=False)
    with ledger_of(study.path) as ledger:
        assert ledger.fit_for(5) is None


@WITH_AND_WITHOUT_UNITS
@pytest.mark.parametrize("told", ["a reward", "on", "off"])
def test_a_round_that_happened_is_never_withdrawn(create, units, told):
    study = create(actions=["promo"], policy=Counting(), **units)
    study.ask(4)
    news = {"reward": 1} if told == "a reward" else {"action": {"promo": told}}
    study.tell(2, **news, units="Hull" if units else None)
    before = study.path.read_bytes()
    with pytest.raises(lb.InputError, match="Nothing was withdrawn, since round 2"):
        study.withdraw(1)
    assert study.path.read_bytes() == before
    study.withdraw(3)
    assert set(study.to_frame()["round"]) == {0, 1, 2}


def test_an_added_log_is_no_part_of_what_is_withdrawn(create, log):
    study = create(start="2027-01-01", policy="random")
    study.add_log(log[-6:].assign(store="York"), unit="store")
    study.ask(2)
    assert (study.withdraw(0), study.status().logged) == (2, 6)
