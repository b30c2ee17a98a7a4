"""Checked counterexamples and narrower claims, in the form that people read, replay and plot."""

import numpy as np

from ..models.box import Box
from ..models.graph import Model
from ..verification.certificate import LocalCertificate, RefutationCertificate
from ..verification.checker import Accepted, claimed_range, verify_local
from ..verification.orbit import Orbit, OrbitPair
from .counterexample.replay import describe
from .results import NarrowClaim, Witness


def witness_of(accepted: Accepted, model: Model, reachable: bool | None = None) -> Witness | None:
    if not isinstance(accepted.certificate, RefutationCertificate):
        return None
    match evidence := accepted.certificate.counterexample:
        case OrbitPair():
            inputs, states = evidence.inputs, [evidence.states[0], evidence.other_states[0]]
        case Orbit():
            inputs, states = evidence.inputs, [evidence.states[0]]
        case _:
            moved = model.initial_state + np.array(evidence.direction)
            box = accepted.state_box
            inputs, states = [evidence.input], [model.initial_state, np.clip(moved, box.low, box.high)]
    description = describe(evidence, model, accepted.rate_floor or 1.0)
    return Witness(description, np.array(inputs), np.array(states), reachable)


def narrow_claim(certificate: LocalCertificate, model: Model, full_range: Box | None) -> NarrowClaim:
    constants, covered = verify_local(certificate, model), claimed_range(certificate, model)
    share = None if full_range is None else float((covered.radius / full_range.radius).min())
    return NarrowClaim(covered, share, np.array(certificate.evidence.state), constants, certificate)
