"""Faults that users of similar libraries have reported, each as a small grammar."""

import tracemalloc

import beliefmesh as bm


def test_the_k_best_trees_take_little_memory_and_are_as_many_as_exist():
    grammar = bm.Grammar.from_string("S -> S S [0.5] | 'a' [0.5]")
    assert len(bm.top_k(grammar.parses(["a"] * 5), 100).trees) == 14
    tracemalloc.start()
    trees = bm.top_k(grammar.parses(["a"] * 30), 100).trees
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(set(trees)) == 100
    assert peak < 1e7
