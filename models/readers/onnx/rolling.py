"""Find the states in the terms of a graph that repeats its cell for each step.

A value that one step takes from an earlier one is a state. Two such values are the same state if they have
the same form: the same expression of their own step's input and of still earlier values.
"""

import numpy as np

from ...errors import InputError
from .terms import Carried, Term, Terms, subterms

ONE_STEP = "Export one step instead, with the state as an input and an output."
NO_STATE = (
    "It has no recurrent node and no state that passes from an output to an input. If it is the MLP of an "
    "NNARX, give --output-lags, --input-lags and --regressor."
)
_MOST_FORMS = 500
"""Steps that differ give a new form each, and a new level of recursion."""


class Roller:
    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.lines: dict[Term, list[Term]] = {}
        """For each form of a delayed value, its states: one step back, two steps back, ..."""
        self.updates: dict[Term, Term] = {}
        self.projections: dict[int, bool] = {}
        """For each narrowing matrix, whether its result is fed back."""
        self.seen: set[tuple[Term, int]] = set()

    def roll(self, term: Term, time: int) -> Term:
        """The term with states in the place of earlier values."""
        if fault := self._form(term).fault:
            raise InputError(f"Its steps cannot be read, because {fault}. {ONE_STEP}")
        term = self._settled(term)
        states = {}
        for delay in _delays(term):
            earlier, lag = delay.operands[0], delay.data
            form = self._form(earlier)
            line = self.lines.setdefault(form, [])
            is_new = not line
            line += [self.terms.source("state", form.size) for _ in range(lag - len(line))]
            states[delay] = line[lag - 1]
            self.seen.add((earlier, time - lag))
            if is_new:
                if time - lag < 1 or len(self.lines) > _MOST_FORMS:
                    raise InputError(
                        f"Its steps differ from each other, or are too few to compare. {ONE_STEP}"
                    )
                self.updates[form] = self.roll(earlier, time - lag)
        return self.terms.substitute([term], states)[0]

    @property
    def first_regular_step(self) -> int:
        """Before it, the initial state stands in for earlier values."""
        return 1 + max(map(len, self.lines.values()), default=0)

    def update_of(self, term: Term) -> Term | None:
        """If a term is a state at some step, the same value in terms of the states before."""
        return self.updates.get(self._form(term))

    def has_new_state(self, term: Term) -> bool:
        """Whether a term reads a recurrence that nothing rolled so far does."""
        forms = (self._form(delay.operands[0]) for delay in _delays(self._settled(term)))
        return any(form not in self.lines and _delays(form) for form in forms)

    def finish(self) -> list[Carried]:
        """The states, once every step but the first few is seen to have the same form."""
        regular, pending = self.first_regular_step, list(self.seen)
        while pending:
            term, time = pending.pop()
            if time >= regular and not self.update_of(term):
                raise InputError(f"Its steps differ from each other. {ONE_STEP}")
            found = {(delay.operands[0], time - delay.data) for delay in _delays(self._settled(term))}
            pending += found - self.seen
            self.seen |= found
        if not any(_delays(form) for form in self.lines):
            raise InputError(NO_STATE)
        carried = []
        for form, line in self.lines.items():
            for before, after in zip(line, [self.updates[form], *line], strict=False):
                carried.append(Carried("cell", f"state{len(carried)}", before, after, np.zeros(form.size)))
        return carried

    def recurs(self, term: Term) -> bool:
        """Whether an earlier step hands on a value of the same form, as it does with a state."""
        form, earlier = self._form(term), reversed(subterms(term.operands))
        return not term.operands or any(t.kind == term.kind and self._form(t) is form for t in earlier)

    def _form(self, term: Term) -> Term:
        term = self._settled(term)
        blank = {d: self.terms.make("delay", d.size, [], d.data) for d in _delays(term)}
        return self.terms.substitute([term], blank)[0]

    def _settled(self, term: Term) -> Term:
        """Move each delay up to the state itself: (U h) a step ago is U (h a step ago)."""
        return self.terms.substitute(
            [term], {d: self._delayed(d.operands[0], d.data) for d in _delays(term)}
        )[0]

    def _delayed(self, term: Term, lag: int) -> Term:
        if term.kind == "delay":
            return self._delayed(term.operands[0], lag + term.data)
        if term.kind in ("pick", "join") or self._only_reads(term):
            return self.terms.rebuilt(term, [self._delayed(operand, lag) for operand in term.operands])
        return self.terms.make("delay", term.size, [term], lag)

    def _only_reads(self, term: Term) -> bool:
        """Whether a term is an affine map of one value, other than a projection whose result is fed back."""
        if term.kind == "sum" and len(term.operands) == 1:
            return term.operands[0].kind != "linear" or self._only_reads(term.operands[0])
        if term.kind != "linear" or term.size >= term.operands[0].size:
            return term.kind == "linear"
        if id(term.data) not in self.projections:
            self.projections[id(term.data)] = any(part.data is term.data for part in subterms(term.operands))
        return not self.projections[id(term.data)]


def _delays(term: Term) -> list[Term]:
    return [part for part in subterms([term], through_delays=False) if part.kind == "delay"]
