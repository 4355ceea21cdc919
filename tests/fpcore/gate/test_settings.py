from fpcore.gate.settings import GateSettings


def test_cache_key_uses_stored_field_names():
    assert GateSettings(1, 2.0, 3.0, 4.0, True).to_key_fields() == {
        "threshold": 1,
        "peak_scale": 2.0,
        "area_scale": 3.0,
        "block_seconds": 4.0,
        "every_frame": True,
    }
