from collections import Counter

from stream_gate.corpus.input_stats import InputStats


def test_merged_statistics_include_the_skipped_records_of_each_shard():
    stats = InputStats()
    for count in (2, 3):
        stats.merge(InputStats(skipped_counts=Counter(revisit=count)))
    assert stats.to_dict()["skipped"] == {"revisit": 5}
