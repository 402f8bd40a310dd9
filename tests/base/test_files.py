import os
from pathlib import Path

import pytest

import latent_bandits as lb
from latent_bandits.base.documents import read_json
from latent_bandits.base.files import as_path, replacing
from latent_bandits.cli.outputs import check_outputs

posix = pytest.mark.skipif(os.name != "posix", reason="It relies on POSIX modes, names or sparse files.")


def test_failed_write_leaves_the_old_file_and_no_scratch(tmp_path):
    def fail_halfway():
        with replacing(tmp_path / "kept.txt") as scratch:
            scratch.write_text("half")
            raise OSError(28, "No space left on device")

    (tmp_path / "kept.txt").write_text("old")
    with pytest.raises(lb.InputError, match="No space left"):
        fail_halfway()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("kept.txt", "old")]


@posix
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_permissions_and_is_private_meanwhile(tmp_path, mode):
    (path := tmp_path / "kept.txt").touch()
    path.chmod(mode)
    with replacing(path) as scratch:
        scratch.write_text("new")
        assert scratch.stat().st_mode & 0o077 == 0
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", mode)


def test_a_read_only_file_is_not_replaced(tmp_path):
    (path := tmp_path / "kept.json").write_text("old")
    path.chmod(0o444)
    for use in (lb.System.paper().save, lambda path: check_outputs([], model=path)):
        with pytest.raises(lb.InputError, match="read-only"):
            use(path)
    assert path.read_text() == "old"


def test_an_input_under_another_name_is_no_output(tmp_path):
    (log := tmp_path / "log.csv").touch()
    (tmp_path / "other.csv").hardlink_to(log)
    with pytest.raises(lb.InputError, match="would destroy"):
        check_outputs([log], table=tmp_path / "other.csv")
    check_outputs([log], table=tmp_path / "new" / "log.csv", model=tmp_path / "new" / "model.json")


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    home, here = tmp_path / "home", tmp_path / "here"
    here.mkdir()
    monkeypatch.chdir(here)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home))
    lb.System.paper().save("~/system.json")
    lb.Study.create("~/shop.study", actions=["email"])
    lb.Study("~/shop.study").export("~/rounds.csv")
    (home / "spec.toml").write_text(
        'horizons = [20]\nseeds = 1\n[systems.mine]\nfile = "~/system.json"\n[policies.random]'
    )
    lb.experiment("~/spec.toml", out="~/runs", workers=1)
    assert len(lb.Results.load("~/runs").to_frame()) == 1
    with pytest.raises(lb.InputError, match="would destroy"):
        check_outputs([home / "rounds.csv"], table=Path("~/rounds.csv"))
    assert not any(here.iterdir())


@posix
def test_a_tilde_that_names_no_user_is_part_of_the_name():
    assert as_path("~$book.xlsx") == Path("~$book.xlsx")


@pytest.mark.parametrize(
    "use",
    [
        lb.System.load,
        lb.System.paper().save,
        lb.Study,
        lambda path: lb.Study.create(path, actions=["email"]),
        lambda path: lb.experiment(
            systems=lb.System.paper(), policies="random", horizons=9, seeds=1, workers=1, out=path
        ),
    ],
)
@posix
def test_a_path_that_the_system_will_not_look_up_gets_a_message(tmp_path, use):
    # Unlike a folder that cannot be entered, a name that is too long stops root too.
    with pytest.raises(lb.InputError, match="too long"):
        use(tmp_path / ("x" * 300) / "file.json")


@pytest.mark.parametrize(("size", "message"), [(2**30, "smaller than 1,024 MiB"), (2**29, "not start with")])
@posix
def test_a_huge_file_is_refused_unread(tmp_path, size, message):
    with (tmp_path / "model.json").open("wb") as file:
        file.truncate(size)
    with pytest.raises(lb.InputError, match=message):
        lb.Model.load(tmp_path / "model.json")


def test_a_document_of_several_chunks_is_read(tmp_path):
    (path := tmp_path / "long.json").write_text(f' {{"a": "{"x" * 2**20}"}}', encoding="utf-16")
    assert len(read_json(path)["a"]) == 2**20
