"""Positions, links and readings are read as people save them, or refused with the cause."""

import gzip

import numpy as np
import pytest

import beliefmesh as bm
from beliefmesh.graphs.topology import named_nodes
from beliefmesh.sensors.files import Source, read_links, read_positions, read_series

NAN = np.nan
NODES = named_nodes(4, ["1", "2", "3", "7"])


@pytest.fixture
def saved(tmp_path):
    def save(text, name="table.csv", **options):
        data = text.encode() if isinstance(text, str) else text
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return Source(tmp_path / name, **options)

    return save


@pytest.mark.parametrize(
    "text",
    [
        "1 21.5 23\n2 -4.25 20\n7 0 1.5",
        "1 21,5 23\n2 -4,25 20\n7 0 1,5",
        "1\t\t21.5\t23\n2\t-4.25\t20  # by the door\n7\t\t0\t\t1.5",
        "\ufeffid,x,y\r\n1,21.5,23\r\n2,-4.25,20\r\n7,0,1.5\r\n,,\r\n",
        "Motes of the lab;;\n\nNode ID;X (m);Y (m)\n1;21,5;23\n2;\u22124,25;20\n7;0;1,5",
        'y, "mote", x, remark\n23, 1, "21,5", "a, b"\n20, 2, "-4,25",\n"1,5", 7, 0, c',
        "# made in 2004\n# y x id\n23 21.5 1\n20 -4.25 2\n% moved\n1.5 0 7",
        "Intel lab motes\nid x (m) y (m)\n1 2.15e1 23\n2 -4.25 20\n7 0 1.5",
        ",room,x,y,\n,1,21.5,23,\n,2,-4.25,20,\n,7,0,1.5,",
        "Intel lab, 2004\nid,x,y\n1,21.5,23\n2,-4.25,20\n7,0,1.5",
        "id|x|y\n|m|m\n1|21.5|23\n2|-4.25|20\n7|0|1.5",
    ],
)
def test_positions_in_any_dialect(saved, text):
    for name in "table.txt", "table.txt.gz":
        names, positions, _ = read_positions(saved(text, name))
        assert names == ["1", "2", "7"]
        assert positions.tolist() == [[21.5, 23], [-4.25, 20], [0, 1.5]]


def test_degrees_become_metres_across_the_date_line(saved):
    positions = read_positions(saved("lat,lon\n60,179.999\n60,-179.999\n60.001,179.999")).positions
    np.testing.assert_allclose(positions[1:] - positions[0], 111.2 * np.eye(2), atol=0.1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id;x;y\n1;1,234;2\n2;3;4", "line 2: '1,234' may be thousands"),
        ("id;x;y\n1;1,5;2\n2;3.5;4", "'3.5' has a point, but '1,5' has a comma"),
        ("1 2 3\n2 3\n3 4 5", "line 2: it has 2 cells, but most rows have 3"),
        ("a 2\nb 3 4\nc 4 5", "line 1: it has 2 cells"),
        ("id,x,y\n1,2,\n2,3,4", "line 2: a cell is empty"),
        ("id,x,y\n1,2,1e999\n2,3,4", "line 2: '1e999' is not"),
        ("id,x,y\n1,2,1e308\n2,3,4", r"line 2: '1e308' is not .* within 1e\+100"),
        ("id,x,y\n1,2,3\n1,3,4", "line 3: the node '1' is listed twice"),
        ("1 2 3\n1 3 4", "no header"),
        ("id,east,north\n1,2,3", "no column is called x"),
        ("id,x,north\n1,2,3", "no column is called y"),
        ("id x y\n1 1 2 3\n2 2 3 4", "line 1: the header has 3 cells"),
        ("id,name,x,y\n1,a,2,3", "could each be the id"),
        ("id,x,y\n", "no rows"),
        ("id,x,y\na,1,2\nb,3,4\nTotal,4,6", "line 4: the row 'Total' sums up"),
        ("id,x,y\na,#REF!,#REF!\nb,3,4\nc,4,6", "line 2: '#REF!' is not"),
        ("id,x,y\nK\xfcche,1,2".encode("latin-1"), "line 2: this is not UTF-8"),
    ],
)
def test_doubtful_positions_are_refused(saved, text, cause):
    with pytest.raises(bm.FormatError, match=cause):
        read_positions(saved(text))


def test_the_scenario_can_settle_a_doubt(saved):
    source = saved("a;b;c\n1;1,234;2\n1;3;4", columns=("-", "y", "x"), decimal=",")
    names, positions, _ = read_positions(source)
    assert (names, positions.tolist()) == (None, [[2, 1.234], [4, 3]])


def test_a_link_that_is_listed_both_ways_has_a_property_for_each(saved):
    pairs, properties = read_links(saved("Source,Target,Loss\na,b,0.1\nb,c,0.2\nb,a,0.3"))
    assert pairs == [("a", "b"), ("b", "c")]
    assert properties["loss"].tolist() == [[0.1, 0.3], [0.2, 0.2]]
    in_units = read_links(saved("from,to,loss (%),delay\n-,-,-,ms\na,b,10,20")).properties
    assert [values[0, 0] for values in in_units.values()] == [0.1, 0.02]
    for header in "", "from to\n", "The links between our rooms\n":
        assert read_links(saved(f"{header}hall den\nden attic")).pairs[0] == ("hall", "den")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("time,1,2,7\n0,20.5,,3\n30,21,19,NA", {}),
        ("Time (s);07;2;1\n30;-999;19;21\n0;3;-;20,5", {"missing": (-999,)}),
        ("time [min],1,2,7\n0,20.5,,3\n0.5,21,19,", {}),
        ("0 20.5 nan 3\n30 21 19 nan", {"without": ("3",)}),
        ("0,20.5,,,3\n30,21,19,,", {}),
        ("0 1 20.5\n0 7 3\n30 1 21\n30 2 19\n30 2 19", {}),
        ("date time mote temp\n2004-02-28 23:59:45 1 20.5\n2004-02-28 23:59:45 7 3\n"
         "2004-02-29 0:00:15 1 21\n2004-02-29 0:00:15 2 19", {}),
        ("Date,Time,1,2,7\n1/2/04,9:00:00,20.5,,3\n1/2/04,9:00:30,21,19,",
         {"time_format": "%d/%m/%y %H:%M:%S"}),
        ("t,sensor,lux\n100,1,20\n112,1,21\n101,7,3\n131,1,21\n159,2,19", {"bin": 30}),
    ],
)  # fmt: skip
def test_readings_wide_or_long(saved, text, options):
    times, values = read_series(saved(text, **options), NODES, discrete=False)
    assert times.tolist() == [0, 30]
    np.testing.assert_array_equal(values, [[20.5, NAN, NAN, 3], [21, 19, NAN, NAN]])


@pytest.mark.parametrize(
    "text", ["7,3,2,1\n4,3,2,1.5\n", "1.5 2 3 4", "id,value\n1,1.5\n2,2\n3,3\n7,4"]
)
def test_readings_without_times(saved, text):
    times, values = read_series(saved(text), NODES, discrete=False)
    assert (times, values.tolist()) == (None, [[1.5, 2, 3, 4]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1.5 2.5 3.5\n1.5 2.5 3.5", "3 columns do not fit 4 sensors"),
        ("time,1,2,3,9\n0,1.5,2,3,4", "there is no node '9'"),
        ("time,1,9,10\n0,1.5,2,3", "there is no node '9'"),
        ("time,sensor,value\n0,1,2\n0,9,2", "line 3: there is no node '9'"),
        ("time,sensor,value\n0,1,2\n0,1,3", "another reading for the same time"),
        ("time,sensor,lux,volts\n0,1,2,3", "no column is called value"),
        ("time,1,2\n01/02/2004,2.5,3", "line 2: the time '01/02/2004' is not like"),
        ("time,1,2\n38045.04,2.5,3\n38045.08,2.5,3", "may be days"),
        ("time (weeks),1,2\n0,2.5,3\n1,2.5,3", "the unit 'weeks'"),
        ("time;1;2\n0;2,5;3\n1.200;2,5;3", "line 3: '1.200' has a point"),
        ("time,1,,3\n0,1.5,2,3\n1,1.5,2,3", "column 3 has values but no name"),
        ("time,1,2\n0,NA,\n1,,", "no readings"),
        ("time,1,2\n0,2.5,warm\n1,2.5,3", "line 2: 'warm' is not"),
    ],
)
def test_doubtful_readings_are_refused(saved, text, cause):
    with pytest.raises(bm.FormatError, match=cause):
        read_series(saved(text), NODES, discrete=False)


def test_a_time_format_that_repeats_a_field_is_refused(saved):
    with pytest.raises(bm.FormatError, match="is not like %m/%m"):
        read_series(saved("time,1\n1/2,2.5\n1/3,3.5", time_format="%m/%m"), NODES, discrete=False)


@pytest.mark.parametrize("name", ["table.csv", "table.csv.gz"])
def test_a_table_is_read_only_up_to_its_limit(saved, monkeypatch, name):
    monkeypatch.setattr("beliefmesh.graphs.formats.tables.MAX_BYTES", 1000)
    with pytest.raises(bm.TooLarge, match="limit of 1,000 bytes"):
        read_positions(saved("1 2\n" * 251, name))


def test_the_intel_lab_files_are_as_numpy_reads_them(data):
    names, positions, _ = read_positions(Source(locations := data / "sensors" / "mote_locs.txt"))
    source = Source(data / "sensors" / "intel_temperature.txt.gz", without=("5", "15"))
    values = read_series(source, named_nodes(54, names), discrete=False).values
    np.testing.assert_array_equal(positions, np.loadtxt(locations)[:, 1:])
    np.testing.assert_array_equal(np.delete(values, [4, 14], axis=1), np.loadtxt(source.file))
    assert np.isnan(values[:, [4, 14]]).all()
