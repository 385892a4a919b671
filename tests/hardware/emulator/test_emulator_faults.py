"""Parsing of fault specifications."""

import pytest

from pursuit_hardware.emulator.faults import parse_fault
from pursuit_sim.utils.errors import InputError


@pytest.mark.parametrize(
    "text", ["wind", "loss=2", "delay=soon", "silence@-1", "battery=nan", "both:loss", ":loss"]
)
def test_parse_fault_rejects_invalid_text(text):
    with pytest.raises(InputError, match=text.partition("=")[0].partition("@")[0]):
        parse_fault(text)
