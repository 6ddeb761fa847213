"""Files as people save them, and files that are wrong."""

import gzip
import re

import numpy as np
import pytest

from beliefmesh.graphs.errors import FormatError, TooLarge
from beliefmesh.graphs.formats import files, read
from beliefmesh.graphs.formats.matrix_market import read_vector

NETS = ["uai", "fg", "bif", "xmlbif", "net", "xdsl"]
RAIN_AND_WET = np.array([[0.02, 0.06, 0.12], [0.4, 0.4, 0]])
HABITS = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n\n" + text.replace("\n", "  \n\n"),
    "tabs": lambda text: text.replace(" ", " \t"),
    "no last newline": str.rstrip,
    "other case": lambda text: text.swapcase().replace("<?XML VERSION", "<?xml version"),
    "exponents": lambda text: text.replace("0.5", "+5.E-001").replace("0.2", ".2"),
    "commas": lambda text: re.sub(r"(\.\d) (?=0)", r"\1,", text),
}


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize("extension", NETS)
def test_the_way_a_file_is_saved_changes_nothing(parsed, samples, joint, extension, habit):
    model = parsed(extension, HABITS[habit](samples[extension]))
    assert joint(model) == pytest.approx(RAIN_AND_WET, abs=1e-15)


@pytest.mark.parametrize("extension", ["uai", "fg", "alist"])
def test_titles_and_comments_are_skipped(parsed, samples, joint, extension):
    text = samples[extension]
    noted = "Markov model of rain, 2024\nc more\n" + text.replace("\n", " # 1 note\n")
    assert np.array_equal(joint(parsed(extension, noted)), joint(parsed(extension, text)))


def test_a_code_allows_exactly_its_words(parsed, samples, joint):
    words = [[0, 0, 0, 0], [0, 1, 1, 1], [1, 0, 1, 0], [1, 1, 0, 1]]
    for text in samples["alist"], samples["alist"].replace(" 0", ""):
        assert np.argwhere(joint(parsed("alist", text))).tolist() == words


def test_an_empty_check_allows_everything(parsed, joint):
    assert joint(parsed("alist", "2 2\n1 2\n1 1\n2 0\n1\n1\n1 2\n0 0")).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("extension", "old", "new", "line", "cause"),
    [
        ("uai", "BAYES", "BAYS", 1, "must start with MARKOV or BAYES"),
        ("uai", "BAYES\n2", "BAYES\n1000000000000", 2, "promises 1,000,000,000,000 variables"),
        ("uai", "2 3", "2 0", 3, "states must be a whole number from 1 up"),
        ("uai", "2 0 1", "2 0 2", 6, "from 0 to 1, not 2"),
        ("uai", "2 0 1", "1.5 0 1", 6, "variables in factor 1 must be a whole number"),
        ("uai", "2 3\n2\n1 0\n2 0 1", "2 6\n2\n1 0\n2 0 1", 11, "calls for 12 entries"),
        ("uai", "\n6\n", "\n1e12\n", 11, "calls for 6 entries"),
        ("uai", "0.5 0.5 0\n", "0.5", 13, "ends before the end of the table of factor 1"),
        ("uai", "0.5 0.5 0\n", "0.5 0.5 0\n7", 14, "goes on after the last table"),
        ("uai", "0.3", "-0.3", 12, "cannot be negative"),
        ("uai", "0.3", "nan", 12, "'nan' is not a number"),
        ("uai", "0.3", "1e-400", 12, "outside the range of a double"),
        ("uai", "0.3", "1e309", 12, "outside the range of a double"),
        ("uai", "0.2 0.8", "0,2 0,8", 9, "write decimals with a point"),
        ("fg", "1 0\n3 2", "1 0\n3 3", 5, "variable 0 has 2 states here, but 3 elsewhere"),
        ("fg", "1 0\n3 2", "1 1\n3 3", 10, "variable '1' twice"),
        ("fg", "4 0.5", "6 0.5", 18, "index must be a whole number from 0 to 5"),
        ("fg", "4 0.5", "3 0.5", 18, "entry 3 is listed twice"),
        ("fg", "4 0.5", "4", 18, "ends before the end of factor 1"),
        ("fg", "\n5\n", "\n1000000000000\n", 13, "promises 1,000,000,000,000"),
        ("bif", "| rain", "| rian", 12, "did you mean 'rain'"),
        ("bif", "(yes)", "(Yes)", 13, "did you mean 'yes'"),
        ("bif", "variable wet", "varaible wet", 6, "did you mean 'variable'"),
        ("bif", "variable wet", "variable rain", 6, "already a variable 'rain'"),
        ("bif", "variable wet", 'variable "wet', 6, "never closed"),
        ("bif", "[ 3 ]", "[ 1000000000000 ]", 7, "expected 1,000,000,000,000 states, not 3"),
        ("bif", "(no)", "(yes)", 14, "'wet' given rain=yes is listed twice"),
        ("bif", "  (no) 0.5, 0.5, 0;\n", "", 12, "no row is listed for 'wet' given rain=no"),
        ("bif", "0.6;", "0.6", 13, "expected 1 states, not"),
        ("bif", "0.3, 0.6", "0.9", 13, "needs 3 probabilities here, not 2"),
        ("bif", "0.5, 0.5", "0.5, 0.6", 12, "'wet' given rain=no sum to 1.1"),
        ("bif", "( rain ) {\n  table", "( rain | wet ) {\n  default", 9, "cycle, rain -> wet"),
        ("bif", "probability ( rain ) {\n  table 0.2, 0.8;\n}", "", 3, "'rain' has no table"),
        ("xmlbif", "<GIVEN>rain", "<GIVEN>ran", 7, "did you mean 'rain'"),
        ("xmlbif", "0.5 0<", "0.5 x<", 8, "'x' is not a number"),
        ("xmlbif", "nature", "decision", 3, "the type 'decision'"),
        ("xmlbif", "</NETWORK></BIF>\n", "", 9, "broken inside <network>"),
        ("xmlbif", "<BIF ", '<!DOCTYPE BIF [<!ENTITY a "aa">]><BIF ', 2, "entities can expand"),
        ("xmlbif", '"1.0"?', '"1.0" encoding="nothing"?', 1, "encoding"),
        ("net", "discrete node", "continuous node", 3, "not continuous ones"),
        ("net", "data = (0.2", "model_data = (0.2", 4, "has no 'data'"),
        ("net", "0.5 0)", "0.5)", 6, "needs 6 probabilities here, not 5"),
        ("xdsl", "</nodes>", '<utility id="u"/></nodes>', 5, "<utility> cannot be read"),
        ("xdsl", '<state id="no"/>', "<state/>", 2, "no attribute 'id'"),
        ("xdsl", "</smile>", "<dynamic/></smile>", 5, "dynamic network"),
        ("alist", "4 2", "1000000000000 2", 1, "promises 1,000,000,000,000 columns"),
        ("alist", "3 2\n", "3 3\n", 4, "add up to 5, but the row weights to 6"),
        ("alist", "2 4 0", "2 3 0", 10, "row 2 lists column 3, but"),
        ("alist", "2 4 0", "2 2 0", 10, "column 2 is listed twice"),
        ("alist", "2 4 0", "2", 10, "the file ends"),
    ],
)
def test_a_fault_is_given_with_file_line_and_cause(
    parsed, samples, extension, old, new, line, cause
):
    assert old in samples[extension]
    with pytest.raises(FormatError, match=rf"model\.{extension}, line {line}: .*{cause}"):
        parsed(extension, samples[extension].replace(old, new))


def test_a_few_bytes_cannot_ask_for_a_vast_table(parsed):
    with pytest.raises(FormatError, match="has 1,000,000,000,000 entries"):
        parsed("uai", "MARKOV 3 10000 10000 10000 1 3 0 1 2 1000000000000 1 1")
    with pytest.raises(TooLarge, match=r"line 1: .* not listed"):
        parsed("fg", "1 3 0 1 2 10000 10000 10000 0")
    names = [f"v{i}" for i in range(40)]
    text = "".join(f"variable {name} {{ type discrete [2] {{ a b }}; }}" for name in names)
    with pytest.raises(TooLarge, match="not listed"):
        parsed("bif", f"{text} probability ({' '.join(names)}) {{ default 1 0; }}")


def test_a_gzip_is_unpacked_only_up_to_the_limit(parsed, monkeypatch):
    monkeypatch.setattr(files, "MAX_UNPACKED_BYTES", 1 << 20)
    with pytest.raises(TooLarge, match="gunzip it first"):
        parsed("uai.gz", gzip.compress(b" " * (1 << 21)))


def test_bytes_that_are_not_the_text_are_explained(parsed, samples, tmp_path):
    packed = gzip.compress(samples["uai"].encode())
    for extension, content, cause in [
        ("uai.gz", packed[:-9], "cannot read .*ended before"),
        ("uai.gz", samples["uai"], "Not a gzipped file"),
        ("xdsl", "", "the file is empty"),
        ("uai", packed, r"name in \.gz"),
        ("bif", samples["bif"].encode("utf-16"), "save UTF-16 as UTF-8"),
        ("bif", samples["bif"].replace("dry", "séché").encode("latin-1"), "line 7: .*not UTF-8"),
    ]:
        with pytest.raises(FormatError, match=cause):
            parsed(extension, content)
    with pytest.raises(FormatError, match="No such file"):
        read(tmp_path / "missing.uai")


@pytest.mark.parametrize("extension", [*NETS, "alist"])
def test_a_file_that_is_cut_short_is_refused(parsed, samples, extension):
    data = samples[extension].encode()
    for end in range(1, len(data.rstrip()) - 2):
        with pytest.raises(FormatError, match=r", line \d+: "):
            parsed(extension, data[:end])


def test_a_fault_in_a_row_of_many_parents_is_brief(parsed):
    names = [f"v{i}" for i in range(40)]
    text = "".join(f"variable {name} {{ type discrete [2] {{ a b }}; }}" for name in names)
    with pytest.raises(FormatError, match=r"for 'v0' given v1=a, .* v12=a, \.\.\.$"):
        parsed("bif", f"{text} probability ({' '.join(names)}) {{ }}")


def test_a_grammars_directive_may_be_in_any_case(parsed):
    assert parsed("cfg", "%START B\nA -> 'a'\nB -> A").start == "B"


def test_a_decimal_comma_in_a_vector_is_named(saved):
    with pytest.raises(FormatError, match=r"line 2: it has 4 numbers.*decimals with a point"):
        read_vector(saved("txt", "1,5\n2,5\n"), 2)
