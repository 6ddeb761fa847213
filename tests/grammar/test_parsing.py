"""Every verb on a forest, against enumeration, closed forms and published values."""

import json
import math
import pickle
from collections import Counter
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import chisquare

import beliefmesh as bm
from beliefmesh.graphs.grammar.rules import Rule, Word

grammar_of = bm.Grammar.from_string


def enumerated(grammar, tokens, budget=math.inf):
    """(log score, rule ids, spans) of each tree that costs at most the budget."""

    def trees(parts, start, end, budget):
        if not parts or end - start < len(parts):
            yield from [(0.0, (), ())] * (not parts and start == end)
        elif len(parts) > 1:
            for cut in range(start + 1, end):
                for a, ids, spans in trees(parts[:1], start, cut, budget):
                    for b, more_ids, more_spans in trees(parts[1:], cut, end, budget + a):
                        yield a + b, ids + more_ids, spans + more_spans
        elif isinstance(parts[0], Word):
            yield from [(0.0, (), ())] * (tokens[start:end] == [parts[0].text])
        else:
            for i, log in by_symbol(parts[0]):
                if -log <= budget and log > -math.inf:
                    for score, ids, spans in trees(
                        grammar.rules[i].right, start, end, budget + log
                    ):
                        yield score + log, (i, *ids), ((start, end, parts[0]), *spans)

    @cache
    def by_symbol(symbol):
        logs = grammar.log_potentials.tolist()
        return [(i, logs[i]) for i, rule in enumerate(grammar.rules) if rule.left == symbol]

    return list(trees((grammar.start,), 0, len(tokens), budget))


def random_grammar(rng, cycles):
    """With long, mixed, duplicate, tied and forbidden rules, and a symbol that has none."""
    symbols, words = list("SABC"), [Word("a"), Word("b")]
    rules = [Rule(left, (word,)) for left in symbols for word in words if rng.random() < 0.6]
    for size in rng.choice([2, 2, 2, 3, 4], 7):
        right = tuple(
            [*symbols, *words, "X"][i] for i in rng.choice(7, size, p=[0.16] * 6 + [0.04])
        )
        rules.append(Rule(symbols[rng.integers(4)], right))
    for _ in range(6 if cycles else 3):
        above, below = rng.integers(4, size=2) if cycles else sorted(rng.choice(4, 2, False))
        rules.append(Rule(symbols[above], (symbols[below],)))
    rules += [Rule("S", ("A", "B")), rules[rng.integers(len(rules))]]
    rules += [Rule("A", tuple(words)), Rule("B", (words[0],))] * cycles
    rules = [rules[i] for i in rng.permutation(len(rules))]
    logs = -rng.uniform(2, 3, len(rules)) if cycles else rng.integers(-2, 2, len(rules)) / 2
    logs[rng.random(len(rules)) < 0.08] = -math.inf
    return bm.Grammar(rules, logs, "S")


def table_of(grammar, length, entries, combine=np.add, empty=0.0):
    table = np.full((length + 1, length + 1, len(grammar.symbols)), empty)
    for (start, end, symbol), value in entries:
        combine.at(table, (start, end, grammar.symbols.index(symbol)), value)
    return table


def finite_differences(grammar, tokens, step=1e-5):
    def log_z(change):
        changed = grammar.replace(log_potentials=grammar.log_potentials + change)
        return bm.log_partition(changed.parses(tokens)).log_z

    return [
        (log_z(change) - log_z(-change)) / (2 * step)
        for change in step * np.eye(len(grammar.rules))
    ]


def catalan(n):
    return math.comb(2 * n, n) // (n + 1)


@pytest.mark.parametrize("shift", [0, -400], ids=["probabilities", "logs"])
@pytest.mark.parametrize("seed", range(30))
def test_every_verb_equals_enumeration(seed, shift):
    rng = np.random.default_rng(seed)
    grammar, tokens = (
        random_grammar(rng, cycles=False),
        rng.choice(["a", "b"], 1 + seed % 4).tolist(),
    )
    words = np.array([sum(isinstance(p, Word) for p in rule.right) for rule in grammar.rules])
    grammar = grammar.replace(log_potentials=grammar.log_potentials + shift * words)
    forest, trees = grammar.parses(tokens), enumerated(grammar, tokens)
    assert bm.count(forest).count == len(trees)
    if not trees:
        for verb in bm.log_partition, bm.marginals, bm.most_probable, bm.max_marginals:
            with pytest.raises(bm.NoParse):
                verb(forest)
        return
    scores, ids, spans = zip(*trees, strict=True)
    shares = np.exp(scores - (log_z := logsumexp(scores)))
    assert bm.log_partition(forest).log_z == pytest.approx(log_z, abs=1e-10)
    assert bm.entropy(forest).entropy == pytest.approx(-shares @ np.log(shares), abs=1e-8)
    uses = [np.bincount(each, minlength=len(grammar.rules)) for each in ids]
    assert_allclose(bm.expected_counts(forest).counts["rules"], shares @ uses, rtol=1e-10)

    def by_span(values, *how):
        entries = [(span, v) for each, v in zip(spans, values, strict=True) for span in each]
        return table_of(grammar, len(tokens), entries, *how)

    result, expected = bm.marginals(forest), by_span(shares)
    assert result.exact
    assert_allclose(result.marginals, expected, rtol=1e-10)
    assert_allclose(np.exp(result.inside + result.outside - log_z), expected, rtol=1e-10)
    assert_allclose(bm.max_marginals(forest).max_marginals, by_span(scores, np.maximum, -np.inf))

    best = bm.top_k(forest, len(trees) + 5)
    assert_allclose(best.energies, np.sort(np.negative(scores)))
    assert sorted((t.rule_ids, tuple(t.spans)) for t in best.trees) == sorted(
        zip(ids, spans, strict=True)
    )
    assert_allclose(bm.top_k(forest, 3).energies, best.energies[:3])
    result = bm.most_probable(forest)
    assert result.log_score == max(scores) == scores[ids.index(result.tree.rule_ids)]

    def risk(own):
        return shares @ [len(set(own) ^ set(other)) for other in spans]

    result = bm.most_probable(forest, decoder="marginal")
    assert (result.exact, result.decoder) == (False, "marginal")
    assert result.log_score == scores[ids.index(result.tree.rule_ids)]
    assert risk(result.tree.spans) == pytest.approx(min(map(risk, set(spans))))


@pytest.mark.parametrize("seed", range(12))
def test_unary_cycles_equal_a_matrix_inverse_and_finite_differences(seed):
    rng = np.random.default_rng(seed)
    grammar, tokens = random_grammar(rng, cycles=True), ["a", "b", "a"]
    symbols, weights = grammar.symbols, np.exp(grammar.log_potentials)
    unary, inside = np.zeros([len(symbols)] * 2), np.zeros((4, 4, len(symbols)))

    def score(parts, i, j):
        if len(parts) > 1:
            return sum(score(parts[:1], i, k) * score(parts[1:], k, j) for k in range(i + 1, j))
        if isinstance(parts[0], Word):
            return tokens[i:j] == [parts[0].text]
        return inside[i, j, symbols.index(parts[0])]

    for rule, parent, weight in zip(grammar.rules, grammar.parents, weights, strict=True):
        if rule.right in [(symbol,) for symbol in symbols]:
            unary[parent, symbols.index(rule.right[0])] += weight
    for i, j in (0, 1), (1, 2), (2, 3), (0, 2), (1, 3), (0, 3):
        terms = weights * [score(rule.right, i, j) for rule in grammar.rules]
        direct = np.bincount(grammar.parents, terms, len(symbols))
        inside[i, j] = np.linalg.solve(np.eye(len(symbols)) - unary, direct)

    forest = grammar.parses(tokens)
    if inside[0, 3, 0] < 1e-14:
        assert bm.count(forest).count == 0
        return
    result, counts = bm.marginals(forest), bm.expected_counts(forest).counts["rules"]
    assert result.log_z == pytest.approx(math.log(inside[0, 3, 0]))
    assert_allclose(np.exp(result.inside), inside, atol=1e-15)
    assert_allclose(counts, finite_differences(grammar, tokens), atol=1e-7)
    assert_allclose(
        result.marginals.sum((0, 1)), np.bincount(grammar.parents, counts, len(symbols))
    )

    best = bm.top_k(forest, 12)
    scores, _, spans = zip(*enumerated(grammar, tokens, best.energies[-1] + 1e-9), strict=True)
    assert_allclose(best.energies, np.sort(np.negative(scores))[:12])
    assert len(set(best.trees)) == len(best.trees)
    entries = [(span, v) for each, v in zip(spans, scores, strict=True) for span in each]
    expected = table_of(grammar, 3, entries, np.maximum, -np.inf)
    found = bm.max_marginals(forest).max_marginals
    assert_allclose(np.maximum(found, min(scores)), np.maximum(expected, min(scores)))


def test_a_marginal_counts_each_time_round_a_cycle():
    forest = grammar_of("S -> S [0.75] | 'a' [0.25]").parses("a")
    assert bm.marginals(forest).marginals[0, 1, 0] == pytest.approx(4)
    assert bm.entropy(forest).entropy == pytest.approx(-3 * math.log(0.75) - math.log(0.25))
    assert bm.count(forest).count == math.inf


def test_minimum_risk_differs_from_viterbi_and_goes_round_no_cycle():
    grammar = grammar_of("""
        S -> L 'c' [0.4] | 'a' R [0.3] | A R [0.3]
        L -> 'a' 'b' [1]
        A -> 'a' [1]
        R -> R [0.5] | Q [0.4] | 'b' 'c' [0.1]
        Q -> R [1]
    """)
    forest = grammar.parses("a b c")
    assert str(bm.most_probable(forest).tree) == "(S (L a b) c)"
    assert str(bm.most_probable(forest, decoder="marginal").tree) == "(S a (R b c))"


def test_minimum_risk_with_cycles_scores_the_nodes_that_leave_them():
    grammar = grammar_of("""
        S -> T [0.1] | S T [0.3] | 'a' [0.2] | 'a' 'a' S [0.2]
        T -> S [0.1] | T T [0.1] | 'a' [0.4] | 'a' 'a' [0.1]
    """)
    trees = enumerated(grammar, ["a"] * 3, 20)
    scored = [frozenset(s for i, s in zip(*t[1:], strict=True) if i not in (0, 4)) for t in trees]
    shares = Counter()
    for spans, (score, _, _) in zip(scored, trees, strict=True):
        shares[spans] += math.exp(score)
    best = min(shares, key=lambda own: sum(p * len(own ^ other) for other, p in shares.items()))
    found = bm.most_probable(grammar.parses("a a a"), decoder="marginal").tree
    assert scored[[ids for _, ids, _ in trees].index(found.rule_ids)] == best


def test_samples_have_their_trees_probabilities():
    grammar = grammar_of("S -> S S [0.3] | T [0.2] | 'a' S [0.1] | 'a' [0.4]\nT -> S [0.5]")
    forest = grammar.parses("a a a")
    result, likely = bm.sample(forest, 4000, seed=0), enumerated(grammar, ["a"] * 3, 8)
    seen = Counter(tree.rule_ids for tree in result.trees)
    expected = [4000 * math.exp(score - result.log_z) for score, _, _ in likely]
    found = [seen[ids] for _, ids, _ in likely]
    assert chisquare([*found, 4000 - sum(found)], [*expected, 4000 - sum(expected)]).pvalue > 0.01
    assert bm.sample(forest, 20, seed=0).trees == result.trees[:20]


@pytest.mark.parametrize("weights", [(1, 1), (2, 0.5), (0.1, 10)])
def test_a_cycle_of_weight_one_has_best_trees_but_no_sum(weights):
    text = "S -> A [{}]\nA -> S [{}] | A [1] | 'a' [1]".format(*weights)
    forest = grammar_of(text).parses("a")
    assert str(bm.most_probable(forest).tree) == "(S (A a))"
    best = bm.top_k(forest, 30)
    assert len(set(best.trees)) == 30
    assert_allclose(best.energies, -math.log(weights[0]), atol=1e-12)
    with pytest.raises(bm.ModelError, match=r"through S, A .* diverges"):
        bm.log_partition(forest)


def test_a_cycle_does_harm_only_where_a_parse_can_use_it():
    grammar = grammar_of("S -> 'a' [1] | A 'b' [1]\nA -> A [2] | 'a' [1]")
    assert bm.count(grammar.parses("a")).count == 1
    assert bm.most_probable(grammar.parses("a")).log_score == 0
    result = bm.marginals(grammar.parses("a"))
    assert result.log_z == 0
    with pytest.raises(bm.ModelError, match="diverges"):
        _ = result.inside
    assert bm.count(grammar.parses("a b")).count == math.inf
    with pytest.raises(bm.ModelError, match="through A has a weight above 1"):
        bm.most_probable(grammar.parses("a b"))
    assert bm.count(grammar.replace(log_potentials=[0, 0, -np.inf, 0]).parses("a b")).count == 1


@pytest.mark.parametrize("length", [15, 16, 17, 33, 70, 300])
def test_counts_are_exact_beyond_64_bits(length):
    count = bm.count(grammar_of("S -> S S | 'a'").parses(["a"] * length)).count
    assert type(count) is int
    assert count == catalan(length - 1)


@pytest.mark.parametrize("logs", [(-1, -1), (-30, -40), (40, 30), (-900, -1e6)], ids=str)
def test_long_sentences_neither_underflow_nor_overflow(logs):
    forest = grammar_of("S -> S S | 'a'").replace(log_potentials=logs).parses(["a"] * 200)
    score, result = 199 * logs[0] + 200 * logs[1], bm.expected_counts(forest)
    assert result.log_z == pytest.approx(math.log(catalan(199)) + score, rel=1e-12)
    assert_allclose(result.counts["rules"], [199, 200], rtol=1e-5)
    share = catalan(69) * catalan(130) / catalan(199)
    assert bm.marginals(forest).marginals[50, 120, 0] == pytest.approx(share, rel=1e-5)
    assert bm.most_probable(forest).log_score == score


def test_the_only_parse_is_found_beside_far_likelier_dead_ends():
    grammar = grammar_of("S -> 'a' S [1e-20] | 'a' [1]\nX -> 'a' X [1] | 'a' [1]")
    assert bm.log_partition(grammar.parses(["a"] * 60)).log_z == pytest.approx(59 * math.log(1e-20))


def test_deep_trees_need_no_recursion():
    forest = grammar_of("S -> 'a' S [0.5] | 'b' [0.5]").parses(["a"] * 1499 + ["b"])
    tree = (result := bm.most_probable(forest)).tree
    assert str(tree) == "(S a " * 1499 + "(S b" + ")" * 1500
    assert pickle.loads(pickle.dumps(tree)) == tree
    assert json.loads(json.dumps(result.to_dict()))["tree"]["spans"][-1] == [1499, 1500, "S"]


def test_a_tree_gives_its_parts():
    tree = bm.most_probable(
        grammar_of("S -> A 'and' A\nA -> B B | 'x'\nB -> 'y'").parses("y y and x")
    ).tree
    first, word, last = tree.children
    assert (str(first), word, last.spans) == ("(A (B y) (B y))", "and", [(3, 4, "A")])
    assert (tree.label, tree.leaves) == ("S", ["y", "y", "and", "x"])


def test_k_best_keeps_to_bounded_memory():
    grammar = grammar_of("S -> S S | 'a'")
    assert len(set(bm.top_k(grammar.parses(["a"] * 30), 100, memory="5MB").trees)) == 100
    assert len(bm.top_k(grammar.parses(["a"] * 5), 10**12).trees) == 14
    for verb in bm.top_k, bm.sample:
        with pytest.raises(bm.TooLarge, match="that many trees"):
            verb(grammar.parses(["a"] * 30), 10**12)


def test_a_chart_that_cannot_fit_is_refused_at_once():
    grammar = grammar_of("S -> S S | 'a'")
    with pytest.raises(bm.TooLarge, match="1,000,000 words"):
        bm.log_partition(grammar.parses(["a"] * 10**6))
    plan = bm.plan(forest := grammar.parses(["a"] * 40))
    assert bm.marginals(forest, memory=plan.marginal_bytes).exact
    with pytest.raises(bm.TooLarge):
        bm.marginals(forest, memory=plan.marginal_bytes - 1)


def test_an_unknown_word_and_no_parse_are_told_apart():
    grammar = grammar_of("S -> 'a' 'b'")
    with pytest.raises(bm.UnknownWord, match=r"'S' \(position 1\), 'c' \(position 2\)") as caught:
        grammar.parses(["a", "S", "c"])
    assert pickle.loads(pickle.dumps(caught.value)).words == {1: "S", 2: "c"}
    for tokens in ["b", "a"], []:
        assert bm.count(grammar.parses(tokens)).count == 0
        with pytest.raises(bm.NoParse):
            bm.expected_counts(grammar.parses(tokens))


@pytest.mark.parametrize(
    "ask",
    [
        lambda forest: bm.marginals(forest, {0: 1}),
        lambda forest: bm.marginals(forest, decoder="marginal"),
        lambda forest: bm.most_probable(forest, decoder="hidden"),
        lambda forest: bm.most_probable(forest, method="bp"),
        lambda forest: bm.count(forest, workers=2),
        lambda forest: bm.marginal_map(forest, [0]),
        lambda forest: forest.grammar.parses([1]),
        lambda forest: forest.grammar.replace(log_potentials=[0, 0]),
        lambda forest: forest.grammar.replace(log_potentials=[np.nan]),
        lambda forest: forest.grammar.replace(log_potentials=[np.inf]),
        lambda _: bm.Grammar([Rule("S", ())]),
        lambda _: bm.Grammar([Rule("S", ("two words",))]),
    ],
)
def test_what_cannot_be_honoured_is_refused(ask):
    with pytest.raises((bm.ModelError, bm.OptionError)):
        ask(grammar_of("S -> 'a'").parses("a"))


def test_all_published_atis_counts(data):
    grammar = bm.read(data / "text" / "atis.cfg")
    lines = (data / "text" / "atis_sentences.txt").read_text("latin-1").splitlines()
    cases = [line.split(":") for line in lines if line[:1].isdigit()]
    assert len(cases) == 98
    for count, sentence in cases:
        known = set(sentence.split()) <= grammar.words
        assert (bm.count(grammar.parses(sentence)).count if known else 0) == int(count)


def test_the_small_pcfg_references(data):
    for name, cases in json.loads((data / "text" / "small_pcfg.ref.json").read_bytes()).items():
        for case in cases:
            forest = bm.read(data / "text" / name).parses(case["tokens"])
            assert bm.count(forest).count == case["parses"]
            if case["parses"]:
                assert bm.log_partition(forest).log_z == pytest.approx(case["log_inside"])
                assert bm.most_probable(forest).log_score == pytest.approx(case["log_viterbi"])


def test_the_treebank_viterbi_references(data):
    grammar = bm.read(data / "text" / "wsj_tags.pcfg")
    for case in json.loads((data / "text" / "wsj_tags.viterbi.json").read_bytes()):
        result = bm.most_probable(grammar.parses(case["tokens"]))
        assert result.log_score == pytest.approx(case["log_viterbi"], rel=1e-12)
        best = bm.top_k(grammar.parses(case["tokens"]), 8)  # the same rules may make several trees
        place = [str(tree) for tree in best.trees].index(case["tree"])
        assert best.energies[place] == result.energy
