import pytest
from chains import THOROUGH
from exits import CASES, failures
from support import run_script


@pytest.mark.parametrize("case", CASES)
def test_a_program_that_ends_in_the_midst_of_work_has_status_0(case):
    assert failures(case, 200 if THOROUGH else 4) == []


def test_a_fork_cannot_go_on_with_its_parents_workers_and_is_told_so(tmp_path):
    source = """
        numbers = fl.from_arrays(np.arange(1000))
        for ds in (numbers, numbers.prefetch(1, workers=1), numbers.filter(bool).prefetch(1, workers=1)):
            next(elements := iter(ds))
            if not (child := os.fork()):
                try:
                    print(len(list(elements)))
                except RuntimeError as error:
                    print("iter()" in str(error), len(list(ds)))
                os._exit(0)
            os.waitpid(child, 0)
    """
    assert run_script(tmp_path, source).splitlines() == ["999", "True 1000", "True 999"]
