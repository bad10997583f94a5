import pytest
from inputs import boxes_of, files, notes_of, write

import spanbox
from spanbox import SpanboxError, load


@pytest.mark.parametrize(
    "text",
    [
        "My boxes\n\nFile Name;Label;X Min;Y Min;X Max;Y Max\n;;;;;\na.jpg;cat;1,5;2;30;40\n",
        "\ufeffimage\tclass\tx1\ty1\tx2\ty2\r\na.jpg\t cat \t1.5\t2\t30\t40\r\n\r\n",
        '"label_name","bbox_x","bbox_y","bbox_width","bbox_height","image_name"\ncat, 1.5, 2, 28.5, 38, a.jpg\n',
    ],
)
def test_tables_as_people_save_them(text):
    assert boxes_of(load(write("t.csv", text))) == [("a", "cat", [1.5, 2, 30, 40])]


def test_span_sheets_take_clock_times_frames_and_spreadsheets():
    import datetime

    from openpyxl import Workbook

    clocks = load(write("a.csv", "Video,Start (s),End (s),Action\nv,1:05,0:01:10.5,run\n"))
    frames = load(write("b.csv", "video,start,end,label,fps\nv,650,705,run,10\n"), time_unit="frames")
    book = Workbook()
    for row in (["Trial 3"], [], ["video", "start", "end", "label"], [7, datetime.time(0, 1, 5), 70.5, "run"]):
        book.active.append(row)
    book.save("c.xlsx")
    assert [data.regions.corners.tolist() for data in (clocks, frames, load("c.xlsx"))] == [[[65, 70.5]]] * 3
    assert load("c.xlsx").items.id.tolist() == ["7"]
    book.active["B4"], book.active["C4"] = datetime.time(1, 5), datetime.time(1, 10)
    book.save("typed.xlsx")
    with pytest.raises(SpanboxError, match="an hour and a half"):
        load("typed.xlsx")


def test_typed_class_names_that_differ_in_case_are_one_class_but_letters_stay_apart():
    data = load(write("t.csv", "video,start,end,label\nv,0,1,run\nv,1,2,RUN\nv,2,3,run\nv,3,4,a\nv,4,5,A\n"))
    assert data.classes == ("A", "a", "run") and "RUN as run" in notes_of(data)


@pytest.mark.parametrize("typed", ["1,200.5", "1.200,5", "1 200,5", "1\xa0200.5", "20:00.5"])
def test_a_typed_table_has_one_video_however_it_is_spelt_and_reads_clear_thousands(typed):
    data = spanbox.load(write("t.csv", f"video;start;end;label\nzoë;1;{typed};run\nZoe\u0308;2;3;run\nzoë;4;5;run\n"))
    assert data.items.id.tolist() == ["zoë"] and data.regions.high[0, 0] == 1200.5


def test_no_row_of_a_table_is_dropped_for_its_sheet_or_the_case_of_its_split():
    from openpyxl import Workbook

    rows = [("video", "start", "end", "label", "split"), ("one", 1, 2, "run", "train"), ("two", 1, 2, "run", "Train")]
    book = Workbook()
    for row in rows:
        book.active.append(row)
    book.create_sheet("blank").append(rows[0])
    book.save("t.xlsx")
    assert len(spanbox.load("t.xlsx").subset("train").items) == 2
    book["blank"].append(rows[1])
    book.save("t.xlsx")
    with pytest.raises(SpanboxError, match="the sheets 'Sheet', 'blank' all hold"):
        spanbox.load("t.xlsx")


@pytest.mark.parametrize(
    "text",
    [
        "video,start_frame,end_frame,label,fps\nv,50,125,run,25\n",
        "video,start_ms,end_ms,label\nv,2000,5000,run\n",
        "video,Start [s],End [s],label\nv,2,5,run\n",
        "Media file,Behavior,Start (s),Stop (s)\nv,run,2,5\n",
    ],
)
def test_a_unit_in_the_header_is_used(text):
    assert load(write("t.csv", text)).regions.corners.tolist() == [[2, 5]]


def test_a_timecode_counts_frames_after_its_seconds():
    sheet = write("t.csv", "video,start,end,label,fps\nv,00:00:02:05,00:00:04:20,run,25\n")
    assert load(sheet).regions.corners.tolist() == [[2.2, 4.8]]


@pytest.mark.parametrize("times", ["0:04:00,0:11:00", "23:50,24:10:00"])
def test_times_that_a_spreadsheet_took_for_hours_are_refused_unless_they_are_meant(times):
    sheet = write("t.csv", f"video,start,end,label\nv,{times},run\n")
    with pytest.raises(SpanboxError, match="whole minutes"):
        load(sheet)
    assert load(sheet, time_unit="seconds").regions.high[0, 0] in (660, 87000)


def test_the_images_size_is_never_the_boxs():
    text = "filename,image_width,image_height,class,x,y,w,h\na.jpg,640,480,cat,10,10,40,30\n"
    data = load(write("t.csv", text))
    assert (data.regions.corners.tolist(), data.items.size.tolist()) == ([[10, 10, 50, 40]], [[640, 480]])


def test_beside_decimal_commas_a_point_marks_thousands():
    text = "filename;class;xmin;ymin;xmax;ymax\na.jpg;cat;1.100;10,5;1.260;50\n"
    assert load(write("t.csv", text)).regions.corners.tolist() == [[1100, 10.5, 1260, 50]]


def test_a_column_may_state_the_unit_and_minutes_need_their_colon():
    assert load(write("t.csv", "video,start,end,label,unit\nv,2000,5000,run,ms\n")).regions.corners.tolist() == [[2, 5]]
    with pytest.raises(SpanboxError, match="line 2: the heading says minutes:seconds"):
        load(write("t.csv", "video,start (mm.ss),end (mm.ss),label\nv,1.30,2.15,run\n"))


def test_a_width_and_height_that_are_the_boxs_own_are_not_the_images():
    text = "filename,class,xmin,ymin,xmax,ymax,width,height\na.jpg,cat,10,10,50,40,40,30\na.jpg,cat,5,5,9,9,4,4\n"
    data = load(write("t.csv", text))
    assert len(data) == 2 and not data.items.size.any()


def test_shares_take_their_sizes_from_the_pictures():
    files({"data/a.jpg": None, "labels/t.csv": "ImageID,LabelName,XMin,XMax,YMin,YMax\na,cat,.1,.5,.25,.5\n"})
    assert load(".").regions.corners.tolist() == [[10, 20, 50, 40]]


def test_a_footer_is_no_background_image():
    text = "filename,class,xmin,ymin,xmax,ymax\na.jpg,cat,1,1,9,9\nb.jpg\nExported on Monday\n---\n"
    data = load(write("t.csv", text))
    assert data.items.name.tolist() == ["a.jpg", "b.jpg"] and "left out: 2 (line 4, line 5)" in notes_of(data)
