"""What a user knows of the effects, in the log's own names."""

from collections.abc import Sequence
from typing import Self

from latent_bandits.base.documents import Record
from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import quoted
from latent_bandits.estimation.estimator import Knowledge
from latent_bandits.tables.logbook import Columns, Logbook, as_name, as_names, expanded
from latent_bandits.tables.name_matching import matches

_WEEKDAY = "weekday"


class ModelOptions(Record):
    """The arguments of `learn` of these names."""

    saturate: tuple[str, ...] = ()
    positive: tuple[str, ...] = ()
    effect_by: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    available: str | None = None

    @classmethod
    def of(cls, *, available: str | int | None, **lists: Sequence[str | int] | None) -> Self:
        named = {name: as_names(name, given) for name, given in lists.items() if given is not None}
        return cls.parse(named | {"available": as_name(available)}, "learn")

    def among(self, names: Sequence[str], columns: Columns) -> Self:
        """With each pattern replaced by the columns that it matches and that the option can take."""
        fixed = [columns.reward, columns.time, columns.unit]
        update = {}
        for option, taken in (("categorical", fixed), ("effect_by", [*fixed, *columns.actions])):
            wanted = getattr(self, option)
            update[option] = tuple(own for name in wanted for own in expanded([name], names, taken)[name])
        return self.model_copy(update=update)

    def completed(self, columns: Columns) -> Columns:
        """With the controls that these options imply."""
        controls, weekday = list(columns.controls), columns.weekday
        wanted = [("effect_by", name) for name in self.effect_by] + [
            ("categorical", name) for name in self.categorical
        ]
        for option, name in wanted + [("available", name) for name in filter(None, [self.available])]:
            is_lever = matches(name, columns.actions)
            if option == "effect_by" and self._means_weekday(name, columns):
                weekday = True
            elif option == "effect_by" and matches(name, [columns.unit or ""]):
                raise InputError(
                    f"Each unit already has its own effects, so leave {quoted(name)} out of effect_by."
                )
            elif is_lever and option != "categorical":
                raise InputError(
                    f"{option} must name a control, but {quoted(name)} is a lever. Leave it out."
                )
            elif not is_lever and not matches(name, controls):
                controls.append(name)
        return columns.model_copy(update={"controls": tuple(controls), "weekday": weekday})

    def knowledge(self, book: Logbook) -> Knowledge:
        layout, names = book.layout, book.columns.controls
        saturating, positive = (self._levers(book, option) for option in ("saturate", "positive"))
        for lever in saturating:
            name, values = book.vocabulary.names[lever], book.log.actions[:, lever]
            if values.min() < 0:
                raise InputError(
                    f"A lever in saturate must be at least 0, but {quoted(name)} reaches {values.min():g}. "
                    "Give it as an amount, such as a spend, or leave it out of saturate."
                )
        modifiers = [
            layout.span_of(
                _WEEKDAY if self._means_weekday(name, book.columns) else names[matches(name, names)[0]]
            )
            for name in self.effect_by
        ]
        return Knowledge(
            saturating=saturating,
            positive=positive,
            modifiers=tuple(sorted({column for span in modifiers for column in span})),
            categories=tuple(map(tuple, layout.spans)),
            year=None if book.clock is None else book.clock.rounds_a_year,
        )

    def _levers(self, book: Logbook, option: str) -> tuple[int, ...]:
        try:
            return tuple(sorted(book.vocabulary.by_lever(dict.fromkeys(getattr(self, option)))))
        except InputError as error:
            raise InputError(f"{option} must name levers. {error}") from None

    def _means_weekday(self, name: str, columns: Columns) -> bool:
        """The day of the week comes from the dates, unless a control has that name."""
        return bool(matches(name, [_WEEKDAY])) and not matches(name, [*columns.controls, *self.categorical])
