"""The loop behind every ask: read what is due, let the study's sampler decide, and store its decision.

The file is not locked while a sampler thinks. An ask that another process has overtaken starts again.
"""

from dataclasses import replace
from importlib import import_module

from latent_bandits.formats.study import SamplerName
from latent_bandits.policies.protocol import Policy
from latent_bandits.study.asking.request import AskRequest, DueRounds
from latent_bandits.study.asking.sampler import Decision, Sampler
from latent_bandits.study.data.rounds import Round
from latent_bandits.study.data.settings import StudySettings, require_policy
from latent_bandits.study.storage.ledger import StudyFile

# A sampler is loaded when it is needed, since most bring the compiler, which takes a second.
_SAMPLERS: dict[SamplerName, tuple[str, str]] = {
    "agent": ("agent_sampler", "AgentSampler"),
    "agent-per-unit": ("stepwise_samplers", "AgentPerUnitSampler"),
    "uniform": ("stepwise_samplers", "UniformSampler"),
    "pooled": ("stepwise_samplers", "PooledSampler"),
}


def sampler_of(settings: StudySettings) -> type[Sampler]:
    """The one that the study's file names."""
    module, name = _SAMPLERS[settings.sampler]
    sampler: type[Sampler] = getattr(import_module(f"{__package__}.{module}"), name)
    return sampler


def issue(file: StudyFile, policy: Policy | None, request: AskRequest) -> list[Round]:
    """Round by round, with the units in the order asked. What was issued before is given again."""
    settings, conditions = file.settings, request.conditions
    while True:
        with file.ledger() as ledger:
            due, sampler = DueRounds.of(ledger, settings, request), None
            revision, tells = ledger.revision(), ledger.tells()
            unit_revisions = ledger.unit_revisions(due.names)
            if due.new.any():
                require_policy(settings, policy)
                sampler = sampler_of(settings)(file, policy, ledger, due)
            elif due.rounds.start <= ledger.furthest_ask() and not conditions.controls:
                return due.in_order([])
        decision = Decision() if sampler is None else sampler.decide()
        with file.ledger(writing=True) as ledger:
            # What was learnt serves other asks too, unless a correction or a log has made it wrong meanwhile.
            if ledger.revision() == revision:
                if decision.fit is not None:
                    ledger.put_fit(decision.fit, tells)
                for number, pace in decision.paces.items():
                    ledger.put_pace(number, pace, tells)
                if decision.passed_over is not None:
                    ledger.put_passed_over(decision.passed_over)
            # A reward that came meanwhile is merely late. Any other change to a unit calls for a new start.
            if ledger.unit_revisions(due.names) != unit_revisions:
                continue
            if decision.purse is not None and not decision.purse.settle(ledger):
                continue
            for summaries in decision.summaries if ledger.tells() == tells else ():
                ledger.put_summaries(*summaries)
            ledger.issue(due.rounds.start, [replace(known, controls={}) for known in decision.rounds])
            conditions.store(ledger, settings, [*due.old, *decision.rounds])
            ledger.put_blocks(decision.blocks)
            return due.in_order(decision.rounds)
