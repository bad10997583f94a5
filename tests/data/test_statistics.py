from spanbox.data import stats


def test_stats_count_by_class_size_and_split(shared):
    counts = stats(shared / "bccd")
    assert {name: c.items for name, c in counts.splits.items()} == {"train": 205, "val": 87, "test": 72}
    assert {name: c.regions for name, c in counts.classes.items()} == {"Platelets": 361, "RBC": 4155, "WBC": 372}
    assert sum(counts.sizes.values()) == counts.regions == 4888
