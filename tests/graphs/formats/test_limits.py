"""No file takes time or memory out of proportion to its length."""

import time

import numpy as np
import pytest
import tifffile

import beliefmesh as bm
from beliefmesh.graphs.formats.tables import read_table

LONG = 100_000  # in quadratic time, each would take many times the 3 s allowed
VARIABLES = "variable a { type discrete [1] { x }; } variable b { type discrete [1] { x }; }"


def numbers(path):
    table = read_table(path, lambda cell: cell == "x")
    return table.unit(0), table.numbers([0])


AWKWARD = {
    "per cent signs": (bm.read, "mtx", "%" * 5 * LONG),
    "quotation marks": (
        bm.read,
        "bif",
        VARIABLES + 'probability (a|b) {("' + '\\"' * LONG + ')";}',
    ),
    "nested elements": (bm.read, "xml", "<bif>" + "<a>" * (LONG // 5) + "</a>" * (LONG // 5)),
    "digits": (numbers, "csv", "x\n1\n" + "1" * LONG + "a"),
    "brackets": (numbers, "csv", "x" + "(" * 2 * LONG + ",x\n1,2\n,3"),
    "spaces": (numbers, "csv", "x" + " " * 2 * LONG + "x,x\n1,2\n,3"),
}


@pytest.mark.parametrize("shape", AWKWARD)
def test_an_awkward_file_is_refused_in_linear_time(parsed, saved, samples, shape):
    read, extension, text = AWKWARD[shape]
    parsed("bif", samples["bif"])  # compiles
    began = time.process_time()
    with pytest.raises(bm.FormatError):
        read(saved(extension, text))
    assert time.process_time() - began < 3


def test_the_last_row_of_a_table_is_not_examined_again_for_each_title(saved):
    asked = []
    read_table(saved("csv", "title\n" * 100 + ("1," * 99 + "1\n") * 101), asked.append)
    assert len(asked) < 1000


def test_a_dtd_may_declare_only_so_many_attributes(parsed):
    declared = " ".join(f"a{i} CDATA #IMPLIED" for i in range(257))
    with pytest.raises(bm.TooLarge, match="256 attributes"):
        parsed("xml", f"<!DOCTYPE bif [<!ATTLIST a {declared}>]><bif/>")


def test_a_noisy_max_is_sized_before_it_is_built(parsed):
    states = "".join(f'<state id="s{i}"/>' for i in range(5000))
    gate = f"{states}<parents>p</parents><parameters>{'0.0002 ' * 10_000}</parameters>"
    parent = '<cpt id="p"><state id="s"/><probabilities>1</probabilities></cpt>'
    with pytest.raises(bm.TooLarge, match="'c' needs 50,000,000 arcs"):
        parsed("xdsl", f'<smile><nodes>{parent}<noisymax id="c">{gate}</noisymax></nodes></smile>')


@pytest.mark.parametrize("tag", ["ImageWidth", "TileWidth"])
def test_a_few_bytes_cannot_ask_for_a_vast_image(saved, tag):
    with pytest.raises(bm.TooLarge, match="30000x30000 pixels in 19 bytes"):
        bm.read_image(saved("pgm", "P5 30000 30000 255 "))
    tifffile.imwrite(path := saved("tif", ""), np.ones((16, 16), np.float32), tile=(16, 16))
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages[0].tags[tag].overwrite(1 << 25)
    with pytest.raises(bm.TooLarge, match="claims 33554432x16"):
        bm.read_image(path)
