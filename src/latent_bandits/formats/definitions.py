"""The files that can be typed by hand: a system, a response and an action set."""

from latent_bandits.base.documents import Content, Document, Matrix, Record, Upgrades, Vector


def _start_from_zero(content: Content) -> None:
    """A file typed by hand has no version, so it is read as version 1 and may give a state all the same."""
    content.setdefault("initial_state", None)


class SystemDocument(Document):
    FORMAT = "latent-bandits/system"
    UPGRADES = Upgrades([_start_from_zero])

    A: Matrix
    B: Matrix
    C: Matrix
    process_noise: float = 0.0
    reward_noise: float = 0.0
    process_covariance: Matrix | None = None
    constant: float = 0.0
    direct: Vector | None = None
    same_round: Matrix | None = None
    state_weights: Vector | None = None
    initial_state: Vector | None = None
    name: str = ""


class ResponseRecord(Record):
    markov: list[Matrix]
    constant: float = 0.0
    additive: Matrix | None = None
    same_round: Matrix | None = None


class ResponseDocument(ResponseRecord, Document):
    FORMAT = "latent-bandits/response"


class ActionSetDocument(Document):
    FORMAT = "latent-bandits/action-set"

    levels: Matrix | None = None
    menu: Matrix | None = None
