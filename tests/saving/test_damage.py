import errno
import json

import pytest
from click.testing import CliRunner

import hogzoo
from hogzoo import HogzooError
from hogzoo.cli.main import main
from hogzoo.training import Trainer


def places(record, path=()):
    items = record.items() if isinstance(record, dict) else enumerate(record)
    for key, value in items:
        yield (*path, key)
        if isinstance(value, dict | list) and key not in ("files", "versions"):
            yield from places(value, (*path, key))


@pytest.mark.parametrize("wrong", [None, "text", -1, 10**12, [[]]])
def test_any_edit_of_the_manifest_gives_a_message_or_a_prediction(wrong, tmp_path):
    data = hogzoo.load(hogzoo.generate(40, 2, num_splits=1), metric="roc-auc")
    hogzoo.train("gcn", data, epochs=1, batch_size=10, hidden=4, out=tmp_path)
    manifest, refused = tmp_path / "run.json", 0
    text = manifest.read_text()
    for *parents, last in places(json.loads(text)):
        holder = record = json.loads(text)
        for key in parents:
            holder = holder[key]
        holder[last] = wrong
        manifest.write_text(json.dumps(record))
        try:
            result = hogzoo.load_result(tmp_path, device="cpu")
        except HogzooError:
            refused += 1
            continue
        assert len(hogzoo.predict(result.runs[0]).table().to_frame()) == 40, (parents, last)
        assert result.as_dict()["model"] == "gcn"
    assert refused > 10


@pytest.mark.parametrize("line", ["predict {} --out {}/p.csv", "train --settings {}/run.json"])
def test_deep_nesting_gives_a_message(line, tmp_path):
    (tmp_path / "run.json").write_text("[" * 200_000)
    done = CliRunner().invoke(main, line.format(tmp_path, tmp_path), catch_exceptions=False)
    assert (done.exit_code, "not valid JSON" in done.output) == (2, True)


def test_a_full_disk_under_any_library_gives_a_message(monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device", "kernel.nbc")

    monkeypatch.setattr(Trainer, "epoch", fail)
    done = CliRunner().invoke(main, "train --model mlp", catch_exceptions=False)
    assert (done.exit_code, "kernel.nbc: No space left" in done.output) == (2, True)
