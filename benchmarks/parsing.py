"""Parsing beside NLTK. Run `python benchmarks/parsing.py [viterbi | counts | passes | start]`."""

import math
import subprocess
import sys
from functools import partial

import nltk
from timing import DATA, median_seconds, ms, row, seconds, start_table

import beliefmesh as bm

WSJ, ATIS = DATA / "text" / "wsj_tags.pcfg", DATA / "text" / "atis.cfg"
TAGS = [line.split() for line in WSJ.with_suffix(".sentences.txt").read_text().splitlines()]
ONE_SHOT = {
    "beliefmesh": "import beliefmesh as bm; bm.most_probable(bm.read({!r}).parses({!r}))",
    "NLTK": "import nltk; "
    "next(nltk.ViterbiParser(nltk.PCFG.fromstring(open({!r}).read()), max_time=None).parse({!r}))",
}


def of_length(length, count):
    return [tags for tags in TAGS if len(tags) == length][:count]


def each(verb, grammar, sentences):
    for tokens in sentences:
        verb(grammar.parses(tokens))


def compare(case, ours, theirs):
    ratio = theirs / ours
    row(case, ms(ours), ms(theirs), f"{ratio:,.0f}x" if ratio >= 10 else f"{ratio:.1f}x")


def viterbi():
    grammar = bm.read(WSJ)
    parser = nltk.ViterbiParser(nltk.PCFG.fromstring(WSJ.read_text()), max_time=None)
    start_table("Viterbi, for each sentence", "Words", "beliefmesh", "NLTK", "Speed-up")
    for length, count in (5, 3), (10, 3), (15, 2), (25, 1):
        sentences, trees = of_length(length, count), []
        theirs = seconds(lambda: trees.extend(next(parser.parse(s)) for s in sentences))  # noqa: B023
        for tokens, tree in zip(sentences, trees, strict=True):
            found = bm.most_probable(grammar.parses(tokens)).log_score
            assert math.isclose(found, math.log(tree.prob()))
        ours = median_seconds(partial(each, bm.most_probable, grammar, sentences), 21)
        compare(length, ours / len(sentences), theirs / len(sentences))


def counts():
    text = ATIS.read_text("latin-1")
    grammar, parser = bm.read(ATIS), nltk.LeftCornerChartParser(nltk.CFG.fromstring(text))
    lines = (DATA / "text" / "atis_sentences.txt").read_text("latin-1").splitlines()
    sentences = [line.split()[2:] for line in lines if line[:1].isdigit()]
    sentences = [tokens for tokens in sentences if set(tokens) <= grammar.words]
    start_table("Parse counts", "Case", "beliefmesh", "NLTK", "Speed-up")
    ours = median_seconds(partial(each, bm.count, grammar, sentences), 5)
    theirs = seconds(lambda: [sum(1 for _ in parser.parse(tokens)) for tokens in sentences])
    compare(f"The {len(sentences)} ATIS sentences with known words", ours, theirs)


def passes():
    grammar = bm.read(WSJ)
    verbs = {
        "log_partition": bm.log_partition,
        "expected_counts": bm.expected_counts,
        "marginals": bm.marginals,
        "most_probable": bm.most_probable,
        "minimum Bayes risk": partial(bm.most_probable, decoder="marginal"),
        "top_k, 100": partial(bm.top_k, k=100),
    }
    start_table("Each verb, and its time over the inside pass's", "Sentences", *verbs)
    joined = [tag for tags in TAGS for tag in tags]
    cases = {f"{n} words": of_length(n, 1) for n in (5, 25, 50)}
    cases |= {f"{n} words, joined": [joined[:n]] for n in (100, 200)}
    for case, sentences in (cases | {f"All {len(TAGS)}": TAGS}).items():
        repeats = 21 if sum(map(len, sentences)) < 200 else 1
        times = [
            median_seconds(partial(each, v, grammar, sentences), repeats) for v in verbs.values()
        ]
        row(case, ms(times[0]), *(f"{ms(t)} ({t / times[0]:.1f}x)" for t in times[1:]))


def start():
    start_table("Reading, and one sentence", "Case", "beliefmesh", "NLTK", "Speed-up")
    for path, kind in (WSJ, nltk.PCFG), (ATIS, nltk.CFG):
        ours = median_seconds(lambda path=path: bm.read(path).weighting.maxima, 5)
        theirs = median_seconds(lambda p=path, k=kind: k.fromstring(p.read_text("latin-1")), 3)
        compare(f"Read and prepare {path.name}", ours, theirs)
    for length in 5, 15:
        codes = [code.format(str(WSJ), *of_length(length, 1)) for code in ONE_SHOT.values()]
        runs = [partial(subprocess.run, [sys.executable, "-c", c], check=True) for c in codes]
        compare(f"A new process, {length} words", *(median_seconds(run, 1) for run in runs))


if __name__ == "__main__":
    for name in sys.argv[1:] or ["viterbi", "counts", "passes", "start"]:
        globals()[name]()
