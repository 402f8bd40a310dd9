import numpy as np
import pandas as pd
import pytest

from latent_bandits.base.errors import InputError, LimitError
from latent_bandits.tables.logbook import Columns
from latent_bandits.tables.logs import read_actions, read_log


def read(frame, vocabulary=None, **columns):
    frame = pd.DataFrame(frame)
    frame = frame if "r" in frame else frame.assign(r=np.arange(len(frame)))
    return read_log(frame, Columns(**{"actions": ("a",), "reward": "r"} | columns), vocabulary=vocabulary)


def test_units_and_gaps_start_stretches():
    frame = {"t": [3, 1, 2, 5, 2, 6], "u": ["y", "x", "y", "x", "x", "x"], "a": range(6)}
    book = read(frame, time="T", unit="u")
    assert book.log.actions[:, 0].tolist() == [1, 4, 3, 5, 2, 0]
    assert book.log.age.tolist() == [0, 1, 0, 1, 0, 1]
    assert book.log.times.tolist() == [0, 1, 4, 5, 1, 2]
    assert (book.log.units.tolist(), book.unit_names, book.columns.time) == (
        [0, 0, 0, 0, 1, 1],
        ["x", "y"],
        "t",
    )
    assert book.notes == [
        "The times have 1 gap, before row 3. The actions there are unknown. If such a round earned 0, "
        "add its row."
    ]


def test_units_without_times_keep_their_order():
    book = read({"u": ["NA", "EU", "na", "EU"], "a": range(4)}, unit="u")
    assert book.log.actions[:, 0].tolist() == [1, 3, 0, 2]
    assert book.log.times.tolist() == book.log.age.tolist() == [0, 1, 0, 1]
    assert "3 spellings of 2 units" in book.notes[0]


def test_missing_values():
    book = read({"a": [1, 2, None, 4, 5], "c": [1, 2, 9, None, 3], "r": [1, None, 3, 4, 5]}, controls=("c",))
    assert book.log.actions[:, 0].tolist() == [1, 2, 4, 5]
    assert book.log.age.tolist() == [0, 1, 0, 1]
    assert book.log.controls[:, 0].tolist() == [1, 2, 2, 3]
    np.testing.assert_array_equal(book.log.rewards, [1, np.nan, np.nan, 5])
    assert [note.split(":")[0] for note in book.notes] == [
        "An action is missing in row 2",
        "No reward in row 1",
        "A control is missing in row 3",
        "Missing values leave 2 of 5 rows",
    ]


def test_controls():
    frame = {
        "t": ["2027-01-04", "2027-01-05", "2027-01-06"],
        "a": 1,
        "sky": ["sun", "rain", "Snow"],
        "holiday": ["no", "yes", "no"],
    }
    book = read(frame, time="t", controls=("sky", "holiday"), trend=True, weekday=True)
    assert book.control_names == [
        "sky=Snow",
        "sky=sun",
        "holiday",
        "trend",
        "weekday=Tuesday",
        "weekday=Wednesday",
    ]
    assert book.log.controls.tolist() == [[0, 1, 0, 0, 0, 0], [0, 0, 1, 0.5, 1, 0], [1, 0, 0, 1, 0, 1]]


def test_a_unit_as_a_control_adds_nothing_to_its_own_baseline():
    book = read({"u": [7, 8, 9], "a": 1}, unit="u", controls=("u",))
    assert (book.control_names, book.unit_names) == ([], ["7", "8", "9"])


@pytest.mark.parametrize(
    ("cells", "kind", "labels"),
    [
        ([0, 1], "number", ()),
        (["Yes", "No", "Yes", "yes"], "switch", ("No", "Yes")),
        (["on", "on"], "switch", ("off", "on")),
        ([True, False], "switch", ("false", "true")),
        (["web", "None", "web", "Web."], "arm", ("None", "web")),
        (["off", "low", "high"], "arm", ("high", "low", "off")),
        (["yes", "no", "maybe"] * 2, "arm", ("maybe", "no", "yes")),
        (["low", "average", "high", "average"], "arm", ("average", "high", "low")),
    ],
)
def test_kinds(cells, kind, labels):
    book = read({"a": cells})
    (column,) = book.vocabulary.columns
    assert (column.kind, column.labels, len(book.log)) == (kind, labels, len(cells))


@pytest.mark.parametrize(
    ("frame", "columns", "message"),
    [
        ({"a": ["5", "1O", "5"]}, {}, "row 1, column 'a': '1O' is not a number"),
        ({"a": ["x", "5"]}, {}, "'x' is not a number"),
        ({"a": ["on", "off", "onn"]}, {}, "'onn' must be one of 'off', 'on'"),
        ({"a": ["web", "tv", "5"]}, {}, "'5' is a number among words"),
        ({"a": ["x", "", "x"]}, {}, "off or unknown"),
        ({"a": [None, None]}, {}, "'a' is missing most often"),
        ({"a": [1, 2], "r": None}, {}, "no value in the reward column"),
        ({"a": 1, "c": ["1", "2", "z"]}, {"controls": ("c",)}, "'z' is not a number"),
        ({"a": [1, 2]}, {"reward": "A"}, "named as an action and again as the reward"),
        ({"a": [1, 2]}, {"weekday": True}, "--time"),
        ({"a": 1, "u": ["x", None]}, {"unit": "u"}, "a unit is needed"),
        ({"a": [1, 0, 1, 0, 1, 3], "r": [1, 2, 3, 4, 5, 15]}, {}, "row 5.*sum of the rows above"),
    ],
)
def test_refusals(frame, columns, message):
    with pytest.raises(InputError, match=message):
        read(frame, **columns)


def test_an_arm_that_is_named_once_is_noted():
    assert "'emial'" in read({"a": ["email", "web"] * 5 + ["emial"]}).notes[0]


def test_limits_count_arms_and_dummies():
    words = [f"w{number}" for number in range(300)]
    with pytest.raises(LimitError, match="300 different words"):
        read({"a": words})
    with pytest.raises(LimitError, match="66 levers"):
        read({"a": words[:33], "b": words[:33]}, actions=("a", "b"))
    with pytest.raises(LimitError, match="299 controls"):
        read({"a": 1, "c": words}, controls=("c",))


def test_a_vocabulary_fixes_the_coding():
    vocabulary = read({"a": ["tv", "web", "radio"]}).vocabulary
    assert read({"A": ["WEB"]}, vocabulary).log.actions.tolist() == [[0, 0, 1]]
    assert read_actions(pd.DataFrame({"other": 1, "a": ["tv"]}), vocabulary).tolist() == [[0, 1, 0]]
    with pytest.raises(InputError, match="'post' must be one of"):
        read({"a": ["post"]}, vocabulary)
    with pytest.raises(InputError, match="an empty cell must be one of"):
        read_actions(pd.DataFrame({"a": ["tv", None]}), vocabulary)
