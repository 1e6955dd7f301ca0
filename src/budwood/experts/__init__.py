"""Taps to classes. Registering a kind of expert here is enough to have the contract tests run on it."""

from budwood.core.errors import InputError
from budwood.core.names import listing
from budwood.experts.contract import Expert
from budwood.experts.ear import EarExpert
from budwood.experts.kernel import KernelExpert

METHODS: dict[str, type[Expert]] = {kind.method: kind for kind in (KernelExpert, EarExpert)}
DEFAULT_METHOD = KernelExpert.method


def expert_kind(method: str) -> type[Expert]:
    if method not in METHODS:
        raise InputError(f"This budwood has no method {method!r}; it has {listing(METHODS)}.")
    return METHODS[method]
