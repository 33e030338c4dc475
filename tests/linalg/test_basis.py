"""The quick proof that no column is aliased never hides one that is."""

import numpy as np
import pytest

from daskselect.linalg import basis, lapack
from daskselect.linalg.scatter import ALIAS_TOLERANCE


@pytest.mark.parametrize("width", [3, 40, 300])
@pytest.mark.parametrize("distance", [0, *np.logspace(-15, 0, 16)])
def test_probes_agree_with_the_inverse(width, distance, monkeypatch):
    rng = np.random.default_rng(width)
    rows = rng.standard_normal((2 * width, width + 1))
    rows[:, 0] *= 1e4
    rows[:, 1] = rows[:, 0] + rows[:, -2] + distance * rows[:, 1]
    factor, noise = lapack.triangle(rows), ALIAS_TOLERANCE * lapack.column_norms(rows)
    quick = basis.Basis.of(factor, noise, width)
    is_proved = basis.are_independent(factor, noise, width)
    monkeypatch.setattr(basis, "FAR_FROM_ALIASED", 0.0)
    assert quick.aliased.tolist() == basis.Basis.of(factor, noise, width).aliased.tolist()
    assert is_proved or distance < 0.1
    assert len(quick.aliased) or distance > 1e-11


def test_far_more_columns_than_rows():
    rows = np.random.default_rng(0).normal(size=(20, 1501))
    rows[:, 5:900] = rows[:, :5] @ np.random.default_rng(1).normal(size=(5, 895))
    found = basis.Basis.of(lapack.triangle(rows), ALIAS_TOLERANCE * lapack.column_norms(rows), 20)
    assert found.columns.tolist() == [*range(5), *range(900, 915)]
    np.testing.assert_allclose(found.coef, np.linalg.solve(rows[:, found.columns], rows[:, -1]))
    rebuilt = rows[:, found.columns] @ found.dependencies[0]
    np.testing.assert_allclose(rebuilt, rows[:, found.aliased], atol=1e-9)
