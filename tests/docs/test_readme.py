from tests.support.readme import run_app, run_step, save_files, steps


def test_the_walk_through_works_as_written_and_survives_a_restart(start_platform):
    platform = start_platform()
    save_files(platform.folder)
    run_app(platform)
    assert len(steps()) == 7
    for step in steps():
        run_step(platform, *step)
    platform.stop()
    platform.start()
    for step in steps():
        if " create " not in step[0]:
            run_step(platform, *step)
