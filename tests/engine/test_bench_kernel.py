from soilcube import bench
from soilcube.engine.bench import mapping
from soilcube.models.validation.applicability import Applicability


def test_the_kernel_benchmark_pays_for_the_applicability_of_every_pixel(monkeypatch):
    judged = []
    monkeypatch.setattr(mapping, "PIXELS", 1100)
    monkeypatch.setattr(Applicability, "contains", lambda _, block: judged.append(block.shape))
    monkeypatch.setattr(mapping, "best_seconds", lambda *calls, repeats: [len(c()) for c in calls])
    (row,) = bench("kernel", workers=1).to_dict("records")
    assert judged == [(150, 1024), (150, 76)]
    assert row["rate"] == row["peer_rate"] == 1100 / 2
