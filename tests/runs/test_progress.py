from hogzoo.runs.progress import Progress


def test_a_log_gets_whole_lines_and_each_message_once(capsys):
    progress = Progress(shown=True)
    with progress.bar("split 0", epochs=4, batches_per_epoch=1) as bar:
        bar.update()
        progress.say("A note.")
        progress.say("A note.")
        bar.delay = bar.mininterval = 0
        bar.update()
    log = capsys.readouterr().err
    assert "\r" not in log
    assert log.splitlines().count("A note.") == 1
    assert "2/4" in log.splitlines()[-1]
