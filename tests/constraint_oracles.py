"""Random rules, as code that runs alike on a graph's indicators and on NumPy's booleans."""

import operator

import numpy as np

_COMPARISONS = [operator.le, operator.lt, operator.ge, operator.gt, operator.eq, operator.ne]


def random_rule(seed, states):
    """A function from `indicator(variables, states)` to conditions, nested up to three deep."""

    def rule(indicator):
        rng = np.random.default_rng(seed)

        def conditions(shape, depth):
            choice = rng.integers(7) if depth else None
            if choice is None:
                variables = rng.integers(len(states), size=shape)
                return indicator(variables, rng.integers(np.array(states)[variables]))
            if choice < 3:
                inner = conditions((3, *shape), depth - 1)
                if choice == 0:
                    return inner.any(axis=0) if rng.integers(2) else ~inner[::-2].all(axis=0)
                # Sums of these are exact, and a wide range of them defeats a solver's tolerances.
                weights = rng.integers(-3, 4, inner.shape) * 2.0 ** rng.choice([0, -2, -30, 30])
                weights[0] *= rng.choice([1, 2**20 + 1])
                bound = (weights * rng.integers(2, size=inner.shape)).sum(axis=0)
                return rng.choice(_COMPARISONS)((weights * inner).sum(axis=0), bound)
            a, b = conditions(shape, depth - 1), conditions(shape[1:] or shape, rng.integers(depth))
            if choice == 3:
                return a.implies(b) if hasattr(a, "implies") else ~a | b
            return [operator.and_, operator.or_, operator.xor][choice - 4](a, ~b)

        return conditions((rng.integers(1, 3),), rng.integers(1, 4))

    return rule


def allowed(states, rules):
    """With an axis for each variable."""
    each = (
        all(rule(lambda variables, wanted, x=x: x[variables] == wanted).all() for rule in rules)
        for x in map(np.array, np.ndindex(*states))
    )
    return np.fromiter(each, bool).reshape(states)
