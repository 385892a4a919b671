"""Pairing and decimation of depth and mask images."""

import numpy as np
import pytest

from pursuit_deploy.flight.perception.synchroniser import ApproximateTimeSynchroniser


def synchronise_stamps(stamps, mask_lag=0):
    """Return the stamps of the output pairs, with each mask `mask_lag` frames late."""
    synchroniser, pairs = ApproximateTimeSynchroniser(0.005), []
    for index, stamp in enumerate(stamps):
        pairs.append(synchroniser.add("depth", stamp, stamp))
        if index >= mask_lag:
            mask_stamp = stamps[index - mask_lag]
            pairs.append(synchroniser.add("mask", mask_stamp + 0.001, mask_stamp))
    assert all(pair[0] == pair[1] for pair in pairs if pair)
    return np.array([pair[0] for pair in pairs if pair])


@pytest.mark.parametrize("mask_lag", [0, 5])
@pytest.mark.parametrize("hertz", [25, 30, 50, 60, 90, 120])
def test_synchroniser_decimates_faster_camera_to_25_hz(hertz, mask_lag):
    jitter = np.random.default_rng(0).uniform(-0.001, 0.001, 10 * hertz + mask_lag)
    stamps = synchronise_stamps(np.arange(len(jitter)) / hertz + jitter, mask_lag)
    assert len(stamps) == pytest.approx(250, abs=1)
    assert np.abs(np.diff(stamps) - 0.04).max() < 1 / hertz + 0.002


def test_synchroniser_keeps_all_frames_at_25_hz_with_jitter():
    stamps = np.arange(500) / 25 + np.random.default_rng(0).uniform(0, 0.012, 500)
    assert len(synchronise_stamps(stamps)) == 500


def test_synchroniser_drops_old_frames_and_accepts_restarted_recording():
    assert synchronise_stamps([5.0, 5.0, 4.9, 5.04, 0.0, 0.04]).tolist() == [5.0, 5.04, 0.0, 0.04]
    synchroniser = ApproximateTimeSynchroniser(0.005)
    for stamp in (0.0, 0.04, 0.08):
        assert synchroniser.add("depth", stamp, stamp) is None
    assert synchroniser.add("mask", 0.08, "new") == (0.08, "new")
    assert synchroniser.add("mask", 0.04, "old") is None
