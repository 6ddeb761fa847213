"""Slow, plain, float64 answers that share no code with the package."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

import beliefmesh as bm


def soft_min(values, axis):
    return -logsumexp(-values, axis=axis)


def distance_table(labels, weight, power, cap):
    steps = np.abs(np.subtract.outer(np.arange(labels), np.arange(labels))) ** float(power)
    return weight * np.minimum(steps, np.inf if cap is None else cap)


@dataclass
class Case:
    """A grid as plain arrays, beside the package's own view of it."""

    costs: np.ndarray
    table: np.ndarray
    pairwise: object
    weights: tuple | None = None

    @property
    def grid(self):
        return bm.Grid(self.costs, self.pairwise, edge_weights=self.weights)

    def edges(self):
        """(first pixel, second pixel, table of costs) for every edge."""
        height, width, _ = self.costs.shape
        for y, x in np.ndindex(height, width):
            for axis, other in enumerate([(y + 1, x), (y, x + 1)]):
                if other[0] < height and other[1] < width:
                    weight = 1 if self.weights is None else self.weights[axis][y, x]
                    yield (
                        (y, x),
                        other,
                        weight * self.table if weight else 0 * np.eye(len(self.table)),
                    )

    def energies(self, labellings):
        """For [..., H, W] labels."""
        total = sum(self.costs[p][labellings[..., *p]] for p in np.ndindex(self.costs.shape[:2]))
        return total + sum(t[labellings[..., *p], labellings[..., *q]] for p, q, t in self.edges())

    def enumerate(self):
        """The least energy, the marginals and log Z."""
        height, width, labels = self.costs.shape
        every = np.array(list(itertools.product(range(labels), repeat=height * width)))
        every = every.reshape(-1, height, width)
        energies = self.energies(every)
        marginals = np.einsum("n,nyxk->yxk", softmax(-energies), np.eye(labels)[every])
        return energies.min(), marginals, logsumexp(-energies)

    def chain(self):
        """The same for a single row or column of any length, by dynamic programming."""
        costs, tables = self.costs.reshape(-1, len(self.table)), [t for *_, t in self.edges()]
        best, ahead, behind = costs[0], [costs[0]], [0 * np.ones(len(self.table))]
        for cost, table in zip(costs[1:], tables, strict=True):
            best = cost + (best[:, None] + table).min(axis=0)
            ahead.append(cost + soft_min(ahead[-1][:, None] + table, 0))
        for cost, table in zip(costs[:0:-1], tables[::-1], strict=True):
            behind.append(soft_min(table + cost + behind[-1], 1))
        marginals = softmax(-np.add(ahead, behind[::-1]), axis=1).reshape(self.costs.shape)
        return best.min(), marginals, logsumexp(-ahead[-1])

    def messages(self, iterations, reduce):
        """Dense red-black belief propagation: {(sender, receiver): costs}."""
        tables = {}
        for p, q, table in self.edges():
            tables[p, q], tables[q, p] = table, table.T
        messages = {edge: np.zeros(len(self.table)) for edge in tables}
        for colour in [0, 1] * iterations:
            for (p, q), table in tables.items():
                if sum(p) % 2 == colour:
                    cavity = self.cavity(messages, p, q)
                    messages[p, q] = reduce(cavity[:, None] + table, 0) - reduce(cavity, 0)
        return messages

    def cavity(self, messages, p, without=None):
        around = [(p[0] + dy, p[1] + dx) for dy, dx in [(0, 1), (1, 0), (0, -1), (-1, 0)]]
        return self.costs[p] + sum(messages.get((n, p), 0) for n in around if n != without)

    def bethe(self, iterations):
        """Marginals, and minus the Bethe free energy from its definition."""
        messages = self.messages(iterations, soft_min)
        pixels = list(np.ndindex(self.costs.shape[:2]))
        beliefs = {p: softmax(-self.cavity(messages, p)) for p in pixels}

        def expect(belief, values):
            return (belief[belief > 0] * values[belief > 0]).sum()

        def entropy(belief):
            return -expect(belief, np.log(np.maximum(belief, 1e-300)))

        log_z = sum(entropy(beliefs[p]) - expect(beliefs[p], self.costs[p]) for p in pixels)
        for p, q, table in self.edges():
            pair = softmax(
                -(self.cavity(messages, p, q)[:, None] + table + self.cavity(messages, q, p))
            )
            log_z += entropy(pair) - entropy(beliefs[p]) - entropy(beliefs[q]) - expect(pair, table)
        return np.reshape([beliefs[p] for p in pixels], self.costs.shape), log_z


KINDS = ["potts", "linear", "short linear", "uncapped linear", "quadratic", "table", "hard table"]


def random_case(
    shape, kind="linear", *, weight=0.7, weights=None, forbid=False, ties=False, seed=0
):
    """`weights` is None or the least edge weight; `forbid` adds hard zeros to the pixels' costs."""
    rng = np.random.default_rng(seed)
    height, width, labels = shape

    def draw(*size):
        return rng.integers(0, 2, size).astype(float) if ties else rng.uniform(0, 3, size)

    costs = draw(*shape)
    if forbid:  # label 0 stays allowed everywhere, so some labelling always is
        costs[..., 1:][rng.random((height, width, labels - 1)) < 0.3] = np.inf
    if "table" in kind:
        table = weight * (draw(labels, labels) - 1)
        if kind == "hard table":
            table[rng.random(table.shape) < 0.25] = np.inf
            table[-1, 0], table[0, 0] = np.inf, 0.5
        pairwise = bm.Table(costs=table)
    elif kind == "potts":
        table, pairwise = distance_table(labels, weight, 1, 1), bm.Potts(weight)
    else:
        cap = {"linear": 5.5, "short linear": 2, "quadratic": 7}.get(kind)
        power = 2 if "quadratic" in kind else 1
        table = distance_table(labels, weight, power, cap)
        pairwise = (bm.TruncatedQuadratic if power == 2 else bm.TruncatedLinear)(weight, cap)
    edge_weights = None
    if weights is not None:
        sizes = (height - 1, width), (height, width - 1)
        edge_weights = tuple(rng.uniform(weights, 1.5, s) * (rng.random(s) > 0.1) for s in sizes)
    return Case(costs, table, pairwise, edge_weights)


def assert_identical(one, other):
    """Two results agree to the last bit in everything but how the work was shared."""
    ours, theirs = one.to_dict(), other.to_dict()
    for result in ours, theirs:
        result["trace"] = [(check["iterations"], check["residual"]) for check in result["trace"]]
        del result["partition"], result["resumed_from"], result["recoveries"]
    np.testing.assert_equal(ours, theirs)


def flavours(array, folder):
    np.save(folder / "array.npy", array)
    locked = array.copy()
    locked.flags.writeable = False
    yield from (
        array.astype(kind) for kind in ("u1", "i8", "f2", "f4", ">f4", ">f8", np.longdouble)
    )
    yield np.asfortranarray(array)
    yield np.repeat(array, 2, axis=-1)[..., ::2]
    yield array[::-1].copy()[::-1]
    yield locked
    yield np.load(folder / "array.npy", mmap_mode="r")
    yield array.tolist()


def middlebury(folder, name):
    def read(part):
        return bm.read_image(folder / "stereo" / f"{name}-{part}.png")

    if name == "penguin":
        grid = bm.denoising_grid(
            read("input"), read("mask"), pairwise=bm.TruncatedQuadratic(25, 200)
        )
    else:
        labels, cap, pairwise, contrast = {
            "tsukuba": (16, 765, bm.TruncatedLinear(20, 2), (8, 2)),
            "teddy": (60, 48, bm.TruncatedLinear(10, 1), (10, 3)),
        }[name]
        images = read("imL"), read("imR")
        grid = bm.stereo_grid(*images, labels, pairwise=pairwise, data_cap=cap, contrast=contrast)
    return grid, read("trws-labels")
