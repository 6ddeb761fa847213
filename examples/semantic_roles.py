"""Semantic role labelling: choose a verb's arguments from scored spans, under structural rules."""

import numpy as np

import beliefmesh as bm

WORDS = "Yesterday the chef who won the prize gave her students a cake".split()  # noqa: SIM905
ROLES = ["none", "A0", "A1", "A2", "AM-TMP", "R-A0"]  # giver, gift, receiver, time, "who" for A0
# The candidate spans for "gave", with made-up probabilities in place of a classifier's.
CANDIDATES = {
    (0, 1): [0.10, 0.45, 0.02, 0.02, 0.40, 0.01],  # Yesterday
    (1, 3): [0.30, 0.60, 0.05, 0.03, 0.01, 0.01],  # the chef
    (1, 7): [0.15, 0.75, 0.05, 0.03, 0.01, 0.01],  # the chef who won the prize
    (3, 4): [0.40, 0.05, 0.02, 0.02, 0.01, 0.50],  # who
    (5, 7): [0.40, 0.03, 0.50, 0.05, 0.01, 0.01],  # the prize
    (8, 9): [0.42, 0.03, 0.08, 0.45, 0.01, 0.01],  # her
    (8, 10): [0.08, 0.02, 0.48, 0.40, 0.01, 0.01],  # her students
    (10, 12): [0.10, 0.02, 0.80, 0.05, 0.02, 0.01],  # a cake
}

graph = bm.FactorGraph()
phrases = [" ".join(WORDS[start:stop]) for start, stop in CANDIDATES]
spans = graph.add_variables(len(phrases), ROLES, names=phrases)
graph.add_factors(spans, potentials=list(CANDIDATES.values()))
alone = bm.most_probable(graph)

argument = ~graph.indicator(spans, "none")  # [spans]
core = graph.indicator(spans[:, None], ["A0", "A1", "A2"])  # [spans, 3]
giver, gift, receiver = core.any(axis=0)
graph.add_constraint(bm.no_overlap(argument, list(CANDIDATES)), "arguments do not overlap")
graph.add_constraint(core.sum(axis=0) <= 1, "no core role twice")
graph.add_constraint(bm.at_least_one(argument), "the verb has an argument")
graph.add_constraint(graph.indicator(spans, "R-A0").implies(giver), "a reference needs its A0")
graph.add_constraint(~receiver | gift, "no receiver without a gift")
result = bm.most_probable(graph)

print(f"{'':28}{'alone':8}constrained")
for phrase, first, second in zip(phrases, alone.assignment, result.assignment, strict=True):
    print(f"{phrase:28}{ROLES[first]:8}{ROLES[second]}")
print(f"probability {np.exp(result.log_score):.2g}: {result.status}")
