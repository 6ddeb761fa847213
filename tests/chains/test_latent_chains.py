import numpy as np
import pytest
from chain_oracles import label_scores, path_scores, random_chain, summary
from numpy.testing import assert_allclose

import beliefmesh as bm

LABELS = [1, 0, 2, 0, 1]


@pytest.mark.parametrize("kind", [{}, {"zeros": 0.3}, {"per_step": True}, {"ties": True}], ids=str)
def test_every_decoder_equals_enumeration(kind):
    rng = np.random.default_rng(0)
    for steps in [1, 2, 3, 4, 5] * 3:
        given = random_chain(rng, steps, 5, **kind)
        latent, hidden = bm.LatentChain(**given, labels=LABELS), path_scores(**given)
        scores = label_scores(hidden, LABELS)
        log_z, marginals, *_ = summary(scores, scores.values(), 3)
        assert_allclose(bm.marginals(latent).marginals, marginals, atol=1e-12)
        best = bm.most_probable(latent)
        assert best.exact
        assert (best.log_score, best.log_z) == pytest.approx((max(scores.values()), log_z))
        ranked = bm.top_k(latent, 7)
        assert ranked.exact
        assert_allclose(-ranked.energies, sorted(scores.values())[::-1][:7], atol=1e-10)
        assert_allclose(
            [scores[tuple(each)] for each in ranked.assignments], -ranked.energies, atol=1e-10
        )
        by = {name: bm.most_probable(latent, decoder=name) for name in ("hidden", "marginal")}
        for result in best, *by.values():
            assert result.log_score == pytest.approx(scores[tuple(result.assignment)])
        tops = [path for path, score in hidden.items() if score > max(hidden.values()) - 1e-9]
        assert by["hidden"].assignment.tolist() in np.take(LABELS, tops).tolist()
        right = {each: marginals[range(steps), each].sum() for each in scores}
        assert right[tuple(by["marginal"].assignment)] == pytest.approx(max(right.values()))


def test_the_exact_decoder_is_right_where_both_others_are_wrong():
    # Label 0 owns two states. As label pairs: 00 has 0.36, 11 has 0.3 on one path, and 12 has 0.29.
    joint = np.zeros((4, 4))
    joint[:2, :2], joint[2, 2], joint[2, 3], joint[3, 3] = 0.09, 0.3, 0.29, 0.05
    joint[2, 0] = 1e-9
    latent = bm.LatentChain(potentials=np.ones((2, 4)), transitions=joint, labels=[0, 0, 1, 2])
    found = {
        name: bm.most_probable(latent, decoder=name) for name in ("exact", "hidden", "marginal")
    }
    assert [each.assignment.tolist() for each in found.values()] == [[0, 0], [1, 1], [1, 0]]
    assert [each.exact for each in found.values()] == [True, False, False]
    assert found["exact"].log_score == pytest.approx(np.log(0.36))


def test_a_limit_gives_the_best_so_far_and_a_true_bound():
    given = random_chain(np.random.default_rng(1), 6, 5)
    given = {name: value / 4 for name, value in given.items()}
    latent = bm.LatentChain(**given, labels=LABELS)
    scores = label_scores(path_scores(**given), LABELS)
    for option, value in ("max_iterations", 3), ("time_limit", 0), ("memory", 6000):
        with pytest.warns(bm.ConvergenceWarning, match=f"stopped by {option}"):
            result = bm.most_probable(latent, **{option: value})
        assert not result.exact
        assert result.log_score == pytest.approx(scores[tuple(result.assignment)])
        assert result.lower_bound < -max(scores.values())
    assert bm.most_probable(latent).log_score == pytest.approx(max(scores.values()))


def test_a_batch_says_which_chains_were_proved():
    rng = np.random.default_rng(2)
    unary = [
        20 * rng.normal(size=(4, 5)),
        np.zeros((0, 5)),
        rng.normal(size=(30, 5)) / 9,
        np.zeros((0, 5)),
    ]
    latent = bm.LatentChain(unary, rng.normal(size=(5, 5)), labels=LABELS)
    result = bm.most_probable(latent, max_iterations=100, threads=2)
    assert [each.exact for each in result.batch] == [True, True, False, True]
    assert not result.exact
    assert [len(each) for each in result.assignment] == [4, 0, 30, 0]
    known = [[2, -1, -1, -1], [], [1] * 30, []]
    result = bm.most_probable(latent, known)
    assert result.exact
    assert result.assignment[0][0] == 2
    assert result.assignment[2].tolist() == known[2]
