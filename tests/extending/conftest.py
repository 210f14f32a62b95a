import numpy as np
import pytest

import ngsi


@pytest.fixture
def saved_and_reported(tmp_path, shortcuts):
    """Checks that a result and its model come back from their files, and returns the result's page."""

    def check(found, rows):
        found.save(tmp_path / "result.ngsi")
        found.model.save(tmp_path / "model.ngsi")
        result, model = (ngsi.load(tmp_path / name) for name in ("result.ngsi", "model.ngsi"))
        assert result.to_dict() == found.to_dict() and result.components.keys() == found.components.keys()
        np.testing.assert_array_equal(result.reconstruct(), found.reconstruct())
        np.testing.assert_array_equal(model.score_samples(rows), found.model.score_samples(rows))
        np.testing.assert_array_equal(model.sample(5), found.sample(5))
        result.report(tmp_path / "page.html")
        return (tmp_path / "page.html").read_text(encoding="utf-8")

    return check
