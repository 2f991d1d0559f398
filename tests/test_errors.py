import pytest

import detectval as dv


def test_a_warning_points_at_the_callers_line(tmp_path):
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels" / "a.txt").write_text("0 .5 .5 .25 .5")
    with pytest.warns(dv.DetectvalWarning) as caught:
        dv.io.read_ground_truth(tmp_path / "labels")
    assert {warning.filename for warning in caught} == {__file__}
