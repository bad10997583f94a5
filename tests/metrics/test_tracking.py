from dataclasses import asdict, replace
from functools import partial

import numpy as np
import pytest
from inputs import needs, notes_of, read_json, write
from videos import boxes_in_video

from spanbox import SpanboxError, compare, evaluate, exposure

SPELT_OUT = {
    "CLR_TP": "true_positives",
    "CLR_FN": "false_negatives",
    "CLR_FP": "false_positives",
    "IDSW": "id_switches",
    "MT": "mostly_tracked",
    "PT": "partly_tracked",
    "ML": "mostly_lost",
    "Frag": "fragmentations",
}


def assert_as_reference(scores, reference):
    for sequence, theirs in reference.items():
        ours = asdict(scores if sequence == "COMBINED_SEQ" else scores.sequences[sequence])
        shared = {own: value for key, value in theirs.items() if (own := SPELT_OUT.get(key, key.lower())) in ours}
        assert len(shared) >= 21
        for key, value in shared.items():
            assert ours[key] == pytest.approx(value, abs=1e-9), (sequence, key)


def standing(tracks, **options):
    """One object that stands still, with the given id in each frame."""
    return boxes_in_video([(frame, track, 0, 0, 0) for frame, track in enumerate(tracks) if track], **options)


def test_a_switch_halfway_costs_what_the_definitions_say():
    scores = evaluate(standing([1] * 4, scored=False), standing([5, 5, 6, 6]), protocol="mot")
    assert (scores.deta, scores.assa, scores.mota, scores.idf1, scores.id_switches) == (1, 0.5, 0.75, 0.5, 1)
    assert scores.hota == pytest.approx(0.5**0.5) and scores.to_json()["sequences"]["v"]["mota"] == 0.75


def test_real_results_score_as_in_trackeval(shared):
    scores = evaluate(shared / "mot17/gt", shared / "mot17/trackers/MPNTrack", protocol="mot")
    answers = read_json(shared / "mot17/answers.json")["MOT17 protocol (distractors removed)"]["MPNTrack"]
    assert_as_reference(scores, answers)
    files = shared / "mot15/gt", shared / "mot15/trackers/sample"
    with pytest.raises(SpanboxError, match=r"no file of tracks.*\n  ETH-Sunnyday"):
        evaluate(*files, protocol="mot")
    answers = read_json(shared / "mot15/answers.json")["MOT15"]["sample"]
    assert_as_reference(evaluate(*files, protocol="mot", skip_bad=True), answers)


@needs("trackeval")
@pytest.mark.parametrize("seed", range(4))
def test_crowded_cases_with_ties_score_as_in_trackeval(seed):
    from benchmarks.tracking import trackeval_scores

    random, benchmark = np.random.default_rng(seed), ("MOT17", "MOT20")[seed % 2]
    for name in (f"{benchmark}-{number}" for number in range(12)):
        write(f"gt/{name}/seqinfo.ini", "[Sequence]\nseqLength=15\n")
        for file, rest in ((f"gt/{name}/gt/gt.txt", None), (f"trackers/t/{name}.txt", "1,-1,-1,-1")):
            lines, share = [], random.choice([0, 0.2, 0.6, 0.9], p=[0.1, 0.3, 0.3, 0.3])
            for frame, track in random.permutation(np.argwhere(random.random((15, 6)) < share) + 1):
                box = np.append(random.integers(0, 4, 2), random.integers(3, 6, 2)) * (10, 10, 3.3, 3.3)[seed]
                own = f"{int(random.random() < 0.9)},{random.choice([1, 1, 1, 1, 1, 1, 3, 6, 7])},1"
                lines.append(",".join(map(str, [frame, track, *box, rest or own])) + "\n")
            write(file, "".join(lines))
    reference = {
        name: {key: np.mean(value) for metric in own["pedestrian"].values() for key, value in metric.items()}
        for name, own in trackeval_scores("gt", "trackers/t", benchmark).items()
    }
    assert_as_reference(evaluate("gt", "trackers/t", protocol="mot", pred_boxes="xywh"), reference)


def test_a_box_on_a_distractor_is_not_false_but_one_on_a_car_is():
    write("gt.txt", "1,1,1,1,9,9,1,1,1\n1,2,21,1,9,9,0,7,1\n1,3,41,1,9,9,0,3,1\n")
    scores = evaluate("gt.txt", write("t.txt", "1,1,1,1,9,9\n1,2,21,1,9,9\n1,3,41,1,9,9\n"), protocol="mot")
    assert (scores.true_positives, scores.false_positives, scores.false_negatives) == (1, 1, 0)


def test_tracks_match_only_within_their_class():
    truth = boxes_in_video([(0, 1, 0, 0, 0), (0, 2, 1, 99, 0)], "ab", scored=False)
    scores = evaluate(truth, boxes_in_video([(0, 1, 0, 0, 0), (0, 2, 0, 99, 0)], "ab"), protocol="mot")
    assert (scores.true_positives, scores.false_positives, scores.false_negatives) == (1, 1, 1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,-1,1,1,40,40,0.9\n", "no track id"),
        ("1,4,1,1,40,40,1\n1,4,2,1,40,40,1\n", "frame 1: track 4 has two boxes"),
        ("10,4,1,1,40,40,1\n", "frame 10, counted from 1, is past the truth's 9"),
    ],
)
def test_what_is_no_result_for_the_truth_is_refused(text, cause):
    with pytest.raises(SpanboxError, match=cause):
        evaluate(standing([1], scored=False, frames=[9]), write("t.txt", text), protocol="mot")


def test_corners_in_place_of_sizes_are_found_out():
    truth = boxes_in_video([(frame, 1, 0, 100 + frame, 100) for frame in range(30)], scored=False)
    write("t.txt", "".join(f"{frame + 1},1,{101 + frame},101,{141 + frame},141,1\n" for frame in range(30)))
    with pytest.raises(SpanboxError, match="--pred-boxes xyxy"):
        evaluate(truth, "t.txt", protocol="mot")


def test_plain_scores_never_match_across_frames():
    truth = standing([1, 0, 0, 1], scored=False)
    assert evaluate(truth, standing([0, 1, 1, 0])).map == 0 and evaluate(truth, standing([1, 0, 0, 0])).map == 0.5


def test_frames_that_the_detector_skipped_are_not_missed():
    truth, found = standing([1] * 9, scored=False), standing([1, 0, 1, 0, 0, 0, 1], sample_rate=[5])
    scores = evaluate(truth, found, protocol="mot")
    assert (scores.true_positives, scores.false_negatives) == (3, 2) and "skipped" in str(notes_of(scores))
    assert evaluate(truth, found).map == pytest.approx(0.6)


def test_a_tracker_that_switches_is_worse_and_a_short_video_tells_nothing():
    truth = standing(np.arange(1200) // 40 + 1, scored=False)
    good, bad = standing(np.arange(1200) // 40 + 1), standing(np.arange(1200) // 20 + 1)
    result = compare(truth, {"good": good, "bad": bad, "same": good}, protocol="mot", resamples=200)
    assert [challenger.outcome for challenger in result.challengers] == ["worse", "unclear"]
    hota = result.challengers[0].differences[0]
    assert (hota.low, hota.difference, hota.high) == pytest.approx([0.5**0.5 - 1] * 3) and "IDF1" in str(result)
    short = replace(truth, items=replace(truth.items, fps=[60]))
    assert "too few" in compare(short, [good, bad], protocol="mot").challengers[0].verdict


def test_frames_promise_no_threshold_for_new_data():
    truth, found = standing([1] * 200, scored=False), standing([1] * 200)
    points = evaluate(truth, found, confidence=0.95).to_json()["rows"][0]["points"]
    assert [(point["recall"], point["safe_threshold"]) for point in points] == [(1, None)] * 3
    with pytest.raises(SpanboxError, match="does not apply to the frames of videos"):
        evaluate(truth, found, save_thresholds=True)


def walk(name, frames, first=0, heading="frame"):
    return write(name, f"{heading},id,x,y,w,h\n" + "".join(f"{f + first},1,{5 * f},9,40,40\n" for f in frames))


@pytest.mark.parametrize("frames", [range(30), range(10, 30)])
def test_a_table_that_counts_from_1_is_found_out_on_either_side(frames):
    files = [walk("zero.csv", frames), walk("one.csv", frames, 1)]
    for pair in (files, files[::-1]) if frames[0] == 0 else (files,):
        with pytest.raises(SpanboxError, match=r"one\.csv: its frames seem to count from 1"):
            evaluate(*pair, protocol="mot")
    assert evaluate("zero.csv", walk("one.csv", frames, 1, "frame (from 1)"), protocol="mot").hota == 1
    assert evaluate("zero.csv", walk("one.csv", frames, 1, "frame (from 0)"), protocol="mot").hota < 0.8
    assert evaluate("zero.csv", walk("late.csv", frames[1:]), protocol="mot").false_positives == 0


def test_a_file_named_for_another_sequence_is_refused():
    write("MOT17-02/gt/gt.txt", lines := "1,1,11,21,30,40,1,-1,-1,-1\n")
    assert evaluate("MOT17-02", write("run-09.txt", lines), protocol="mot").hota == 1
    with pytest.raises(SpanboxError, match="MOT17-09"):
        evaluate("MOT17-02", write("MOT17-09.txt", lines), protocol="mot")


def test_only_a_file_that_names_no_video_is_of_the_truths_only_one():
    write("street/gt/gt.txt", lines := "1,1,11,21,30,40,1,-1,-1,-1\n")
    bare = evaluate("street", write("a.csv", "frame,id,x,y,w,h\n0,1,10,20,30,40\n"), protocol="mot")
    assert bare.hota == 1 and "a.csv names no video, and is taken to be of 'street'" in notes_of(bare)
    write("park/det/det.txt", lines), write("park.csv", "video,frame,id,x,y,w,h\npark,0,1,10,20,30,40\n")
    for other in ("park", "park.csv"):
        for call in (partial(evaluate, "street", protocol="mot"), partial(exposure, truth="street", fps=10)):
            with pytest.raises(SpanboxError, match="park"):
                call(other)


@pytest.mark.parametrize("protocol", ["mot", None])
def test_frames_that_one_side_skips_without_saying_so_are_refused(protocol):
    every, fifth = walk("every.csv", range(50)), walk("fifth.csv", range(0, 50, 5))
    with pytest.raises(SpanboxError, match=r"fifth\.csv, .*one frame in 5 has boxes"):
        evaluate(every, fifth, protocol=protocol)
    with pytest.raises(SpanboxError, match=r"fifth\.csv, .*one frame in 5 has labels"):
        evaluate(fifth, every, protocol=protocol)
    evaluate(fifth, walk("same.csv", range(0, 50, 5)), protocol=protocol)


@pytest.mark.parametrize(("rate", "missed"), [(2, 0), (10, 40)])
def test_a_stated_rate_settles_whether_frames_were_skipped_or_empty(rate, missed):
    rows = "".join(f"{frame},1,{5 * frame},9,40,40,10,{rate}\n" for frame in range(0, 50, 5))
    fifth, every = write("fifth.csv", f"frame,id,x,y,w,h,fps,sample_rate\n{rows}"), walk("every.csv", range(50))
    assert evaluate(every, fifth, protocol="mot").false_negatives == missed
    if missed:
        assert evaluate(fifth, every, protocol="mot").false_positives == missed


@pytest.mark.parametrize("frames", [range(0, 50, 5), range(0, 20, 5)])
def test_a_stated_rate_needs_no_fps_where_the_truth_has_one(frames):
    truth = "".join(f"{frame},1,{5 * frame},9,40,40,10\n" for frame in range(frames[-1] + 1))
    found = "".join(f"{frame},1,{5 * frame},9,40,40,2\n" for frame in frames)
    tables = write("t.csv", f"frame,id,x,y,w,h,fps\n{truth}"), write("f.csv", f"frame,id,x,y,w,h,sample_rate\n{found}")
    assert evaluate(*tables, protocol="mot").hota == 1
