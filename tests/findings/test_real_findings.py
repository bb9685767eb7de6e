import pytest

from support.diagnoses import MS, of_job, of_profile, parsed
from support.needs import corpus


def members_of(case, tmp_path):
    return parsed(sorted(corpus(case).glob("*_ascend_pt")), tmp_path)


@pytest.mark.parametrize(("case", "late"), [("torch-text-level2", 5), ("torch-db-level2", 4)])
def test_both_ranks_wait_for_one_that_was_not_profiled(case, late, tmp_path):
    members = members_of(case, tmp_path)
    first, *others = of_job(members, tmp_path)
    assert f"rank {late}, which was not profiled" in first["message"]
    assert {row["rank"] for row in first["evidence"]["waiting"]} == {0, 1}
    assert "slow_rank" not in {row["rule"] for row in others}
    for row in [first, *(of_profile(member)[0] for member in members)]:
        assert (row["rule"], row["rank"]) == ("slow_rank", late)
        assert row["lost_ns"] == pytest.approx(95 * MS, rel=0.06)
    # 19 calls, which a rule that counts to 20 would miss.
    assert of_profile(members[0], "compilation")[0]["evidence"]["calls"] == 19


def test_the_last_stage_computes_longer_for_its_vocabulary(tmp_path):
    members = members_of("torch-pipeline-4rank", tmp_path)
    first, *others = of_job(members, tmp_path)
    assert first["rule"] == "pipeline_imbalance"
    assert "last pipeline stage (ranks 2 and 3) computes 170 ms" in first["message"]
    assert first["evidence"]["kernels"][0]["op_type"] == "MatMulV3"
    [vocabulary] = first["evidence"]["dimensions"]
    assert vocabulary["size"] == "151936"
    assert vocabulary["time_ns"] == pytest.approx(165.2 * MS, abs=0.1 * MS)
    assert vocabulary["other_stage_ns"] == pytest.approx(8.4 * MS, abs=0.1 * MS)
    assert {row["rule"] for row in others} == {"host_bound", "poor_overlap", "missing_data"}
    assert "50 µs to 1 ms make 85%" in of_profile(members[0], "host_bound")[0]["message"]
