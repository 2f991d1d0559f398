import json
import os
import socket
import subprocess
import sys

import pytest

import detectval as dv
from tests.support.epochs import epoch, fed, oracle
from tests.support.reference import stats_of

IMAGES = 25  # odd, so that the sampler pads

RANK = f"""
import datetime, json, sys
import torch.distributed as ranks
from torch.utils.data import DistributedSampler
import detectval as dv
from tests.support.epochs import epoch, fed

rank, store = int(sys.argv[1]), sys.argv[2]
ranks.init_process_group("gloo", store, datetime.timedelta(seconds=120), world_size=2, rank=rank)
pairs = epoch(images={IMAGES})
own = fed([pairs[place] for place in DistributedSampler(pairs)])
only_first = ranks.new_group([0])

def gathered(evaluator, **options):
    try:
        return dv.distributed.gather(evaluator, **options).compute().to_dict()
    except dv.InputError as error:
        return str(error)

print(json.dumps(dict(
    mismatched=gathered(dv.Evaluator(max_detections=100 + rank)),
    padded=gathered(own),
    one_empty=gathered(fed(pairs if rank else [])),
    group=gathered(own, group=only_first),
    own=repr(own),
)))
ranks.destroy_process_group()
"""


@pytest.fixture(scope="module")
def ranks(tmp_path_factory, request):
    """What each of two gloo processes saw. They meet in a file, and talk over loopback."""
    store = (tmp_path_factory.mktemp("gloo") / "store").as_uri()
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    options = {"env": os.environ | {"GLOO_SOCKET_IFNAME": loopback}, "cwd": request.config.rootpath}
    processes = [
        subprocess.Popen([sys.executable, "-c", RANK, str(rank), store], stdout=subprocess.PIPE, **options)
        for rank in range(2)
    ]
    try:
        return [json.loads(process.communicate(timeout=300)[0].splitlines()[-1]) for process in processes]
    finally:
        for process in processes:
            process.kill()


@pytest.mark.frameworks
@pytest.mark.parametrize("case", ["padded", "one_empty"])
def test_every_rank_gets_the_bits_of_pycocotools(ranks, case):
    first, second = (rank[case] for rank in ranks)
    assert first == second
    assert stats_of(first["metrics"]) == oracle(epoch(images=IMAGES)).stats.tolist()
    assert ("repeated-images" in [each["question"] for each in first["reading"]]) == (case == "padded")


@pytest.mark.frameworks
def test_each_rank_keeps_its_own_images(ranks):
    assert [rank["own"] for rank in ranks] == ["Evaluator(coco, bbox: 13 images added)"] * 2


@pytest.mark.frameworks
def test_options_that_differ_are_refused_on_every_rank_so_that_none_waits(ranks):
    assert all("differ in max_detections" in rank["mismatched"] for rank in ranks)


@pytest.mark.frameworks
def test_a_group_gathers_its_members_only(ranks):
    assert ranks[0]["group"]["counts"]["images"] == 13
    assert "rank 1 is not in the group" in ranks[1]["group"]


def test_in_one_process_it_gives_a_copy():
    evaluator = fed(epoch())
    gathered = dv.distributed.gather(evaluator)
    evaluator.reset()
    assert stats_of(gathered.compute().metrics) == oracle(epoch()).stats.tolist()
    with pytest.raises(dv.InputError, match=r"before compute\(\), not Evaluation"):
        dv.distributed.gather(gathered.compute())
