"""The annotation tools for spans: ELAN, Audacity and BORIS."""

from pathlib import Path
from xml.etree import ElementTree

import pytest
from inputs import boxes_of, counted, files, spans_of, write

from spanbox import SpanboxError, load
from spanbox.data import convert


@pytest.mark.parametrize("to", ["elan", "audacity", "label-studio"])
def test_spans_read_back_equal(to):
    rows = "a/v,1,5,<run>,test,20,25\na/v,2.5,6,<run>,test,20,25\nw.mp4,0,1,sit down,train,9,30\nquiet,,,,train,4,25\n"
    convert(write("t.csv", f"video,start,end,label,split,video_duration,fps\n{rows}"), "out", to=to)
    before, after = load("t.csv"), load("out")
    assert spans_of(after) == spans_of(before) and not after.notes

    def about(items):
        return sorted(zip(items.id, items.split, items.duration, items.fps, strict=True))

    assert about(after.items) == about(before.items)
    if to == "elan":  # spans that overlap cannot share a tier
        assert [len(tier) for tier in ElementTree.parse("out/v.eaf").iter("TIER")] == [1, 1]


def test_elan_times_unaligned_slots_and_referring_tiers_on_the_recordings_clock():
    slots = '<TIME_SLOT TIME_SLOT_ID="a" TIME_VALUE="0"/><TIME_SLOT TIME_SLOT_ID="b"/>'
    slots += '<TIME_SLOT TIME_SLOT_ID="c" TIME_VALUE="4000"/>'
    aligned = (
        '<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="{0}" TIME_SLOT_REF1="{0}" TIME_SLOT_REF2="{1}"/></ANNOTATION>'
    )
    child = (
        '<ANNOTATION><REF_ANNOTATION ANNOTATION_ID="{0}" ANNOTATION_REF="b"><ANNOTATION_VALUE>{0}</ANNOTATION_VALUE>'
    )
    children = "".join(f"{child.format(name)}</REF_ANNOTATION></ANNOTATION>" for name in ("up", "down"))
    write(
        "a.eaf",
        '<ANNOTATION_DOCUMENT><HEADER><MEDIA_DESCRIPTOR MEDIA_URL="file:///D:/my%20clip.mp4" TIME_ORIGIN="10000"/>'
        f'</HEADER><TIME_ORDER>{slots}</TIME_ORDER><TIER TIER_ID="wave">{aligned.format(*"ab")}{aligned.format(*"bc")}'
        f'</TIER><TIER TIER_ID="phase">{children}</TIER></ANNOTATION_DOCUMENT>',
    )
    expected = [("down", 13, 14), ("up", 12, 13), ("wave", 10, 12), ("wave", 12, 14)]
    assert spans_of(load("a.eaf")) == [("my clip", *span) for span in expected]


def test_audacity_keeps_frequencies_and_counts_points():
    convert(write("song.wav.txt", "0,5\t1,5\tcall 2\r\n\\\t100,0\t900,5\r\n2\t2\tclick\r\n"), "out")
    assert Path("out/song.txt").read_text() == "0.500000\t1.500000\tcall 2\n\\\t100.000000\t900.500000\n"
    assert counted(load("song.wav.txt"), "point events") == 1


def test_boris_pairs_events_by_subject_and_times_them_within_their_file():
    header = "Observation id,Source,Time offset (s),Media duration (s),FPS,Subject,Behavior,Behavior type,Time\n"
    events = [
        "A,run,START,101",
        "B,run,START,102",
        "A,run,STOP,103",
        "B,run,STOP,105",
        "A,sit,START,112",
        "A,sit,STOP,113",
    ]
    rows = [f"o,player #1:D:/a.mp4;D:/b.mp4|player #2:c.mp4,100,10;20|30,25;25|25,{event}\n" for event in events]
    data = load(write("e.csv", header + "".join(rows)))
    assert spans_of(data) == [("a", "run", 1, 3), ("a", "run", 2, 5), ("b", "sit", 2, 3)]
    assert data.items.duration.tolist() == [10, 20] and data.regions.extra[1] == {"Subject": "B"}
    with pytest.raises(SpanboxError, match="line 6: 'sit' starts and never stops"):
        load(write("e.csv", header + "".join(rows[:-1])))


def test_boris_keeps_two_observations_of_one_video_apart():
    header = "Observation id\tMedia file\tBehavior\tStart (s)\tStop (s)\n"
    data = load(write("e.tsv", f"{header}Ann\tv.mp4\trun\t1\t2\nBo\tv.mp4\trun\t1\t3\n"))
    assert spans_of(data) == [("v (Ann)", "run", 1, 2), ("v (Bo)", "run", 1, 3)]


def test_boris_reads_a_table_that_was_edited_in_a_spreadsheet():
    header = "sep=;\nOBSERVATION ID; media file ;split;behavior;start (s);stop (s)\n"
    data = load(write("e.csv", f"{header}o;v.mp4;val;run;1,5;2\n"))
    assert (data.format, data.splits, spans_of(data)) == ("boris", ["val"], [("v", "run", 1.5, 2)])


@pytest.mark.parametrize("text", ["0.5\tl.5\tcall\n2\t3\tcall\n", "\t1.5\tcall\n2\t3\tcall\n", "0.5 1.5 call\n"])
def test_a_damaged_first_line_of_audacity_is_a_bad_record(text):
    files({"set/a.txt": "1\t2\tcall\n", "set/b.txt": text, "set/notes.txt": "2 birds sing here\n"})
    for source in ["set", *["set/b.txt"] * ("2" in text)]:
        with pytest.raises(SpanboxError, match=r"b\.txt, line 1"):
            load(source)
    assert len(load("set", skip_bad=True)) == text.count("\n")


@pytest.mark.parametrize("title", ["", "Cage 4\n\n"])
def test_boris_is_known_below_a_title_and_with_its_columns_in_any_order(title):
    table = f"{title}Behavior,Start (s),Stop (s),Time offset (s),Observation id\nrun,11,15,10,o\nhop,12,12,10,o\n"
    assert boxes_of(load(write("b.csv", table))) == [("o", "run", [1, 5])]
    with pytest.raises(SpanboxError, match="no behaviour"):
        load(write("totals.csv", f"{table},23,27,,Total\n"))


def test_elan_counts_the_tiers_that_lose_their_parent():
    tiers = '<TIER TIER_ID="speech"/><TIER TIER_ID="words" PARENT_REF="speech"/>'
    assert counted(load(write("a.eaf", f"<ANNOTATION_DOCUMENT>{tiers}</ANNOTATION_DOCUMENT>")), "parent tier") == 1


def test_audacitys_labels_may_have_been_quoted_by_a_spreadsheet():
    data = load(write("a.txt", '"0.5"\t"2,5"\t"say ""hi"""\n"\\"\t"100"\t"900"\n3\t4\t"x"\n'))
    assert data.regions.corners.tolist() == [[0.5, 2.5], [3, 4]] and set(data.classes) == {'say "hi"', '"x"'}
    assert data.regions.extra[0] == {"low_frequency": 100, "high_frequency": 900}


@pytest.mark.parametrize(
    ("length", "fps", "damaged"), [("1O.5", 25, "Total length"), (-3, 25, "Total length"), (9, "x", "FPS")]
)
def test_a_damaged_length_or_rate_of_boris_is_a_fault(length, fps, damaged):
    data = write("b.csv", f"Observation id,Total length,FPS,Behavior,Start (s),Stop (s)\no,{length},{fps},x,1,2\n")
    with pytest.raises(SpanboxError, match=f"line 2: `{damaged}` cannot be"):
        load(data)
    assert len(load(data, skip_bad=True)) == 1
